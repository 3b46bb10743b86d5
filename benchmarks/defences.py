"""Measure what each defence does to membership inference, model extraction and quality.

python benchmarks/defences.py DATA_DIR [quality] [verdicts] [effects] [lender]
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import (
    AUDIT_SIZE,
    TINY,
    cases,
    load,
    order_by_time,
    parse_parts,
    print_header,
    print_row,
    sized,
)
from extraction import set_up_audit

import counterleak
from counterleak.core.profile import Profile, same
from counterleak.explainers import Nice, PrivateNice
from counterleak.search.neighbours import Neighbours

MAIN = cases(["heloc", "acs_income", "adult"])
FITS = sized(5, 1)


class QualityMeasures:
    """Measures validity, changed features, distance, and the distance to a real holdout row."""

    def __init__(self, folder, name, rows=None):
        table = load(folder, name)
        self.audit_target, holdout_split = set_up_audit(folder, name, "mlp", "nice", False, 0)
        self.train = self.audit_target.data.train.take(
            np.arange(len(self.audit_target.data.train))[:rows]
        )
        self.queries = holdout_split.queries.rows[:1_500]
        self.profile = Profile.of(
            self.audit_target.model.schema, self.audit_target.data.train.rows
        ).extended(table[self.queries.columns])
        self.real = Neighbours(self.profile, self.profile.encode(holdout_split.non_members.rows))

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
        changes, distances = ~same(before, after), self.profile.distances(before, after)
        return [
            len(after) / len(self.queries),
            changes.sum(1).mean(),
            distances.sum(1).mean(),
            self.real.nearest(after)[0].mean(),
        ]

    def shuffled(self, seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(
            {name: rng.choice(cells, 20_000) for name, cells in self.train.rows.items()}
        )


def quality(folder):
    figures = ["validity", "changed features", "distance", "to a real row"]
    print_header(["table", "explainer"], figures)
    plans = [(name, None, (0.1, 0.3, 1, 3, 10)) for name in MAIN]
    plans += [(name, None, (1,)) for name in ("california_housing", "gmsc_raw")]
    plans += [(name, 1_000, (1,)) for name in MAIN]
    for name, rows, epsilons in cases(plans):
        measures = QualityMeasures(folder, name, rows)
        lines = {"`nice`": [measures.measure(Nice(), labels=measures.train.labels)]}
        if rows is None:
            lines["shuffled columns"] = [
                measures.measure(Nice(), measures.shuffled(n)) for n in range(FITS)
            ]
        for epsilon in sized(epsilons, [10]):
            lines[f"epsilon {epsilon}"] = [
                measures.measure(PrivateNice(epsilon=epsilon)) for _ in range(FITS)
            ]
        for label, fits in lines.items():
            fitted = [each for each in fits if not np.isnan(each[0])]
            label += (
                "" if len(fitted) == len(fits) else f" ({len(fits) - len(fitted)} fits refused)"
            )
            figures = [""] * 4
            if fitted:
                figures = map(format, np.median(fitted, axis=0), (".1%", ".2f", ".3f", ".3f"))
            print_row(f"{name}, {rows:,} rows" if rows else name, label, *figures)


def by_time(table, rng):
    ordered = order_by_time(table, 0.5, rng)
    return ordered[: int(0.6 * len(table))], ordered[int(0.6 * len(table)) :]


def verdicts(folder):
    print_header(["table", "split", "verdicts of five fits"], ["median AUC"])
    for name in MAIN:
        table = load(folder, name)
        for split in cases(["random", "by time"]):
            found = [
                counterleak.audit(
                    "logistic",
                    *(
                        (table,)
                        if split == "random"
                        else by_time(table, np.random.default_rng(seed))
                    ),
                    target=table.columns[-1],
                    explainer=sized("private-nice", "private-nice:epsilon=10"),
                    checks="membership",
                    seed=seed,
                    **AUDIT_SIZE,
                ).findings.membership
                for seed in range(FITS)
            ]
            counts = pd.Series(
                [each.verdict + (f" ({each.source})" if each.source else "") for each in found]
            ).value_counts()
            said = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
            auc = np.median([each.headline.auc.value for each in found])
            print_row(name, split, said, f"{auc:.3f}")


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
    headings = ["AUC", "agreement at 100 calls", "at 1,000", "validity", "changed features"]
    print_header(["model, explainer, policies", "verdict"], [*headings, "distance"])
    table = load(folder, name).sample(sized(12_000, 1_000), random_state=0)
    for model, explainer, chosen_policies in cases(plans):
        found = counterleak.audit(
            model,
            table,
            target=table.columns[-1],
            explainer=explainer,
            policies=chosen_policies,
            extraction_attacks="adaptive",
            **AUDIT_SIZE,
        ).findings
        agreements = [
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
            *agreements,
            made.validity,
            made.changed_features,
            made.distance,
        ]
        label = ", ".join([model, explainer, *chosen_policies])
        print_row(label, leak.verdict, *(f"{each:.2f}" for each in figures))


def lender(folder):
    """Follow a lender on GMSC, who explains rejections at a cut-off of 0.12 with age frozen."""
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import RandomForestClassifier

    train, later = by_time(load(folder, "gmsc").select_dtypes("number"), np.random.default_rng(0))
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
        report = counterleak.audit(
            model, train, later, checks="membership", **given, **options, **AUDIT_SIZE
        )
        leak = report.findings.membership
        print(
            f"{step}: exit {report.exit_status}, {leak.verdict} ({leak.source}), "
            f"AUC {leak.headline.auc.value:.2f}, "
            f"validity {report.findings.explanations.validity:.3f}",
            flush=True,
        )

    show("nice", boosted)
    if TINY:
        return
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


def main():
    parts = {part.__name__: part for part in (quality, verdicts, effects, lender)}
    folder, chosen = parse_parts(__doc__, parts)
    for name in chosen:
        parts[name](folder)


if __name__ == "__main__":
    main()
