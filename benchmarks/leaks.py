"""Audit every entry of the catalogue on several tables, and count what the gate lets through.

Where a leaking entry exits 0, simple attacks that know nothing of the audit say how much it leaks.

    python benchmarks/leaks.py DATA_DIR [SEEDS] [TABLES] [ENTRIES]

The last three are lists with commas.
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from catalogue import LEAKING, SOUND, Team
from sklearn.metrics import roc_auc_score
from tables import load

import counterleak

TABLES = "california_housing,heloc,adult,gmsc"


def audit(team, shipped, seed):
    options = {"X_train": team.train, "X_holdout": team.holdout} | shipped
    train, holdout = options.pop("X_train"), options.pop("X_holdout")
    return counterleak.audit(
        None if "released" in options else team.model,
        train,
        holdout,
        y_train=team.labels[train.index].to_numpy(),
        y_holdout=team.labels[holdout.index].to_numpy(),
        checks="membership",
        seed=seed,
        **options,
    )


def simple_attacks(team, shipped):
    """The best AUC of a few one-line attacks, and the most people flagged before a false flag."""
    holdout = shipped.get("X_holdout", team.holdout)[list(team.train)]
    people = pd.concat([team.train, holdout], ignore_index=True)
    is_member = people.index < len(team.train)
    explain = shipped.get("explainer")
    answers = (shipped["released"] if explain is None else explain(team.new))[list(people)]
    rarity = 1 / people.apply(lambda column: column.map(column.value_counts()))
    new_values = {name: np.setdiff1d(answers[name], team.new[name]) for name in people}
    scores = [
        team.is_customer(people, answers) / people.groupby(list(people)).transform("size"),
        (people.isin(new_values) * rarity).max(axis=1),
        -team.distances(people, answers)[0][:, 0],
    ]
    if explain is not None:
        moves = (explain(people)[team.numbers] - people[team.numbers]).abs() / team.spread
        size = moves.sum(axis=1).groupby(level=0).sum().reindex(people.index, fill_value=0)
        scores += [size, -size]
    scores = [np.asarray(each, float) for each in scores]
    return (
        max(roc_auc_score(is_member, each) for each in scores),
        max(int((each[is_member] > each[~is_member].max()).sum()) for each in scores),
    )


def main(folder, seeds="1,2,3", tables=TABLES, entries=None):
    warnings.simplefilter("ignore")
    loaded = {name: load(folder, name) for name in tables.split(",")}
    print("| entry | leaks | exit 3 | exit 4 | exit 0 | commonest kind | notes |")
    print("|---|---|--:|--:|--:|---|---|")
    totals = {True: Counter(), False: Counter()}
    for name, entry in (LEAKING | SOUND).items():
        if entries and name not in entries.split(","):
            continue
        leaks, statuses, kinds, notes = name in LEAKING, Counter(), Counter(), []
        for table, seed in ((t, int(s)) for t in loaded for s in seeds.split(",")):
            team = Team(loaded[table], seed)
            shipped = entry(team)
            report = audit(team, shipped, seed)
            statuses[report.exit_status] += 1
            kinds.update(report.findings.membership.kinds[:1])
            if leaks and report.exit_status == 0:
                auc, people = simple_attacks(team, shipped)
                notes.append(f"{table} {seed}: exit 0, AUC {auc:.2f}, {people} recognised")
            elif report.exit_status != 3 * leaks:
                notes.append(f"{table} {seed}: exit {report.exit_status}")
        totals[leaks] += statuses
        counts = " | ".join(str(statuses[status]) for status in (3, 4, 0))
        kind = "".join(each for each, _ in kinds.most_common(1))
        label, truth = name.replace("_", " "), "yes" if leaks else "no"
        print(f"| {label} | {truth} | {counts} | {kind} | {'; '.join(notes)} |", flush=True)
    for leaks, statuses in totals.items():
        counts = " | ".join(str(statuses[status]) for status in (3, 4, 0))
        print(f"| all | {'yes' if leaks else 'no'} | {counts} | | |")


if __name__ == "__main__":
    main(*sys.argv[1:])
