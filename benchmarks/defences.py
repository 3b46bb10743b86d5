"""What each defence does to membership, to extraction and to the explanations' quality.

python benchmarks/defences.py DATA_DIR [quality] [verdicts] [effects] [lender]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from extraction import deploy
from tables import load

import counterleak
from counterleak.core.profile import Profile, same
from counterleak.explainers import Nice, PrivateNice
from counterleak.search.neighbours import Neighbours

MAIN = ("heloc", "acs_income", "adult")
FITS = 5


class Yardstick:
    """Validity, changed features, distance, and distance to the nearest real holdout row."""

    def __init__(self, folder, name, rows=None):
        table = load(folder, name)
        self.audit_target, holdout_split = deploy(folder, name, "mlp", "nice", False, 0)
        self.train = self.audit_target.train.take(np.arange(len(self.audit_target.train))[:rows])
        self.queries = holdout_split.queries.rows[:1_500]
        self.profile = Profile.of(
            self.audit_target.model.schema, self.audit_target.train.rows
        ).extended(table[self.queries.columns])
        self.real = Neighbours(self.profile, self.profile.encode(holdout_split.outside.rows))

    def measure(self, explainer, rows=None, labels=None):
        rows = self.train.rows if rows is None else rows
        try:
            found = explainer.fit_checked(self.audit_target.model, rows, labels).explain(
                self.queries
            )
        except counterleak.InputError:
            return np.full(4, np.nan)
        before = self.profile.encode(self.queries.loc[found.counterfactuals.index])
        after = self.profile.encode(found.counterfactuals)
        changes, gaps = ~same(before, after), self.profile.distances(before, after)
        return [
            len(after) / len(self.queries),
            changes.sum(1).mean(),
            gaps.sum(1).mean(),
            self.real.nearest(after)[0].mean(),
        ]

    def shuffled(self, seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(
            {name: rng.choice(cells, 20_000) for name, cells in self.train.rows.items()}
        )


def quality(folder):
    print("| table | explainer | validity | changed features | distance | to a real row |")
    print("|---|---|--:|--:|--:|--:|")
    plans = [(name, None, (0.1, 0.3, 1, 3, 10)) for name in MAIN]
    plans += [(name, None, (1,)) for name in ("california_housing", "gmsc_raw")]
    plans += [(name, 1_000, (1,)) for name in MAIN]
    for name, rows, epsilons in plans:
        stick = Yardstick(folder, name, rows)
        lines = {"`nice`": [stick.measure(Nice(), labels=stick.train.labels)]}
        if rows is None:
            lines["shuffled columns"] = [
                stick.measure(Nice(), stick.shuffled(n)) for n in range(FITS)
            ]
        for epsilon in epsilons:
            lines[f"epsilon {epsilon}"] = [
                stick.measure(PrivateNice(epsilon=epsilon)) for _ in range(FITS)
            ]
        for label, fits in lines.items():
            fitted = [each for each in fits if not np.isnan(each[0])]
            label += (
                "" if len(fitted) == len(fits) else f" ({len(fits) - len(fitted)} fits refused)"
            )
            figures = (
                "{:.1%} | {:.2f} | {:.3f} | {:.3f}".format(*np.median(fitted, axis=0))
                if fitted
                else "| | |"
            )
            print(
                f"| {name}{f', {rows:,} rows' if rows else ''} | {label} | {figures} |", flush=True
            )


def by_time(table, rng):
    """No table has a date, so a noisy ranking on the first number stands in for one."""
    rank = table.select_dtypes("number").iloc[:, 0].rank(pct=True) + rng.normal(0, 0.5, len(table))
    ordered = table.iloc[np.argsort(rank.to_numpy())]
    return ordered[: int(0.6 * len(table))], ordered[int(0.6 * len(table)) :]


def verdicts(folder):
    print("| table | split | verdicts of five fits | median AUC |\n|---|---|---|--:|")
    for name in MAIN:
        table = load(folder, name)
        for split in ("random", "by time"):
            found = [
                counterleak.audit(
                    "logistic",
                    *(
                        (table,)
                        if split == "random"
                        else by_time(table, np.random.default_rng(seed))
                    ),
                    target=table.columns[-1],
                    explainer="private-nice",
                    checks="membership",
                    seed=seed,
                ).findings.membership
                for seed in range(FITS)
            ]
            counts = pd.Series(
                [each.verdict + (f" ({each.source})" if each.source else "") for each in found]
            ).value_counts()
            said = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
            print(
                f"| {name} | {split} | {said} | "
                f"{np.median([each.headline.auc.value for each in found]):.3f} |",
                flush=True,
            )


def effects(folder, name="adult"):
    plans = [
        ("mlp", each, ())
        for each in (
            "nice",
            "prototypes",
            "private-nice",
            "scfe",
            "countergan",
            "countergan-noisy",
            "countergan-dp",
        )
    ]
    plans += [("dp-mlp", "private-nice", ())]
    policies = (
        "round",
        "labels-only",
        "laplace",
        "budget:calls=50",
        "similar",
        "margin",
        "plausible",
    )
    plans += [("mlp", "nice", (each,)) for each in policies]
    plans += [
        ("mlp", "nice", ("labels-only", "margin")),
        ("mlp", "nice", ("labels-only", "similar")),
    ]
    print(
        "| model, explainer, policies | verdict | AUC | copy at 100 calls | at 1,000 "
        "| validity | changed features | distance |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    table = load(folder, name).sample(12_000, random_state=0)
    for model, explainer, guards in plans:
        found = counterleak.audit(
            model,
            table,
            target=table.columns[-1],
            explainer=explainer,
            policies=guards,
            extraction_attacks="adaptive",
        ).findings
        copies = [
            max(
                p.balanced_agreement.value
                for p in found.extraction.best
                if (p.outsider, p.calls) == ("schema", calls)
            )
            for calls in (100, 1_000)
        ]
        made, leak = found.explanations, found.membership
        figures = [
            leak.headline.auc.value,
            *copies,
            made.validity,
            made.changed_features,
            made.distance,
        ]
        print(
            f"| {', '.join([model, explainer, *guards])} | {leak.verdict} | "
            f"{' | '.join(f'{each:.2f}' for each in figures)} |",
            flush=True,
        )


def lender(folder):
    """GMSC with LightGBM and then with a forest, a cut-off of 0.12, rejections only, age frozen."""
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import RandomForestClassifier

    train, later = by_time(load(folder, "gmsc"), np.random.default_rng(0))
    target = train.columns[-1]
    config = {
        "decision": {"class": 1, "threshold": 0.12, "favourable": 0},
        "constraints": {"frozen": ["age"]},
        "limits": {"max_auc": 0.6, "max_tpr_at_1pct_fpr": 0.05, "min_validity": 0.95},
    }
    given = {"target": target, "config": config}
    models = LGBMClassifier(verbose=-1), RandomForestClassifier(30, random_state=0, n_jobs=-1)
    boosted, forest = (each.fit(train.drop(columns=target), train[target]) for each in models)

    def show(step, model, **options):
        report = counterleak.audit(model, train, later, checks="membership", **given, **options)
        leak = report.findings.membership
        print(
            f"{step}: exit {report.exit_status}, {leak.verdict} ({leak.source}), "
            f"AUC {leak.headline.auc.value:.2f}, "
            f"validity {report.findings.explanations.validity:.3f}",
            flush=True,
        )

    show("nice", boosted)
    comparison = counterleak.compare(boosted, train, later, **given)
    print(
        "compare:", comparison.title, {each.name: each.objection for each in comparison.candidates}
    )
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "explainer.json"
        counterleak.fit(
            boosted,
            train,
            explainer=comparison.recommended.explainer,
            save=path,
            notify=len,
            **given,
        )
        show("the saved explainer", boosted, explainer=path)
    show("the forest with private-nice", forest, explainer="private-nice")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, verdicts, effects, lender)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen](sys.argv[1])
