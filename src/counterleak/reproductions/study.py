"""One reproduction, from a folder of tables to its report."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from counterleak.attacks.membership import Attack
from counterleak.core.errors import InputError, listed, unknown
from counterleak.core.files import sha256
from counterleak.pipeline.provenance import Input
from counterleak.reproductions.datasets import SUFFIXES, load_dataset
from counterleak.reproductions.paper import Order, Paper
from counterleak.reproductions.report import Reproduction
from counterleak.reproductions.results import Skipped
from counterleak.reproductions.tabulating import tabulate
from counterleak.reproductions.units import Runner

# The fewest whose interval is of any use.
_QUICK_SEEDS = 3


def run_study(
    paper: Paper,
    folder: Path,
    datasets: Sequence[str],
    only: Sequence[str],
    attacks: Sequence[Attack],
    quick: bool,
    runner: Runner,
) -> Reproduction:
    """No `datasets` means all of the paper's, and likewise for the parts in `only`."""
    _check("dataset", datasets, [each.name for each in paper.sources], paper)
    _check("part", only, [each.name for each in paper.parts], paper)
    parts = [each for each in paper.parts if not only or each.name in only]
    if attacks and paper.attacked is None:
        raise InputError("Your own attacks can join the membership paper only; leave them out.")
    if attacks and paper.attacked not in [each.name for each in parts]:
        raise InputError(
            f"Your own attacks are rows of {paper.attacked}, so ask for that part too."
        )

    sources = [each for each in paper.sources if not datasets or each.name in datasets]
    paths = {each: path for each in sources if (path := each.find(folder))}
    if not paths:
        files = listed(f"{each.name}{SUFFIXES[0]}" for each in sources)
        raise InputError(
            f"{folder} holds none of {files}; docs/reproducing.md says where to get them."
        )
    skipped = [
        Skipped(each.name, f"the data folder has no {each.name}{SUFFIXES[0]}")
        for each in sources
        if each not in paths
    ]
    for each in skipped:
        runner.progress(f"Skipping {each.name}: {each.reason}")
    tables = [load_dataset(source, path) for source, path in paths.items()]
    idle = [part for part in parts if not any(map(part.covers, tables))]
    if idle == parts:
        raise InputError(
            f"The paper makes {parts[0].name!r} for {listed(parts[0].datasets or ())} only; "
            "give one of those tables."
        )
    skipped += [
        Skipped(part.name, f"the paper makes it for {' and '.join(part.datasets or ())} only")
        for part in idle
    ]
    parts = [part for part in parts if part not in idle]

    seeds = range(_QUICK_SEEDS if quick else paper.seeds)
    lines = pd.concat(paper.measure(Order(tables, parts, seeds, quick, attacks), runner))
    return Reproduction(
        paper=paper.name,
        citation=paper.citation,
        quick=quick,
        seeds=len(seeds),
        tables=tuple(
            tabulate(paper.name, design, part.as_published, lines)
            for part in parts
            for design in part.tables
        ),
        skipped=tuple(skipped),
        inputs=tuple(Input(each.name, path.name, sha256(path)) for each, path in paths.items()),
        versions=runner.versions,
    )


def _check(what: str, asked: Sequence[str], known: Sequence[str], paper: Paper) -> None:
    for name in asked:
        if name not in known:
            raise unknown(what, name, known, f"the {paper.name} paper")
