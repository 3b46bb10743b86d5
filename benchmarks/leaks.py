"""Audit every entry of the catalogue on several tables, and count what the gate lets through.

Where a leaking entry exits 0, simple attacks that know nothing of the audit say how much it leaks.

    python benchmarks/leaks.py DATA_DIR [SEEDS] [TABLES] [ENTRIES]

The last three are lists with commas.
"""

import warnings
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
from catalogue import LEAKING, SOUND, Team
from common import (
    AUDIT_SIZE,
    cases,
    commas,
    load,
    make_parser,
    print_header,
    print_row,
)
from sklearn.metrics import roc_auc_score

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
        **AUDIT_SIZE,
        **options,
    )


def simple_attacks(team, shipped):
    """Return the best AUC of a few one-line attacks, and the most members found with no error."""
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


def print_counts(label, leaks, statuses, notes):
    counts = (statuses[status] for status in (3, 4, 0))
    print_row(label, "yes" if leaks else "no", *counts, "; ".join(notes))


def main():
    parser = make_parser(__doc__)
    parser.add_argument("seeds", nargs="?", type=commas, default="1,2,3")
    parser.add_argument("tables", nargs="?", type=commas, default=TABLES)
    parser.add_argument("entries", nargs="?", type=commas)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    loaded = {name: load(options.data, name) for name in cases(options.tables)}
    print_header(["entry", "leaks"], ["exit 3", "exit 4", "exit 0", "notes"])
    totals, entries = {True: Counter(), False: Counter()}, LEAKING | SOUND
    for name in options.entries or cases(LEAKING) + cases(SOUND):
        entry, leaks, statuses, notes = entries[name], name in LEAKING, Counter(), []
        for table, seed in product(loaded, map(int, cases(options.seeds))):
            team = Team(loaded[table], seed)
            shipped = entry(team)
            report = audit(team, shipped, seed)
            statuses[report.exit_status] += 1
            if leaks and report.exit_status == 0:
                auc, people = simple_attacks(team, shipped)
                notes.append(f"{table} {seed}: exit 0, AUC {auc:.2f}, {people} recognised")
            elif report.exit_status != 3 * leaks:
                notes.append(f"{table} {seed}: exit {report.exit_status}")
        totals[leaks] += statuses
        print_counts(name.replace("_", " "), leaks, statuses, notes)
    for leaks, statuses in totals.items():
        print_counts("all", leaks, statuses, [])


if __name__ == "__main__":
    main()
