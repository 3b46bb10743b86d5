"""Describe a paper's experiments, and run them from a folder of datasets to a report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from counterleak.attacks.membership import Attack
from counterleak.core.errors import InputError, listed, unknown
from counterleak.core.files import sha256
from counterleak.pipeline.provenance import Input
from counterleak.reproductions.datasets import SUFFIXES, Dataset, Source, load_dataset
from counterleak.reproductions.report import Reproduction
from counterleak.reproductions.results import Design, Skipped, tabulate
from counterleak.reproductions.units import Runner


@dataclass(frozen=True)
class Part:
    """A group of tables that `only=` can select."""

    name: str
    tables: tuple[Design, ...]
    # The datasets for which the paper has this part, or None for all of them.
    datasets: tuple[str, ...] | None = None
    # The labels of the rows that the published figures belong to, where their file omits them.
    as_published: Mapping[str, str] = field(default_factory=dict)

    def covers(self, dataset: Dataset) -> bool:
        return self.datasets is None or dataset.name in self.datasets


@dataclass(frozen=True, eq=False, repr=False)
class Request:
    """What the user asked to run."""

    datasets: Sequence[Dataset]
    parts: Sequence[Part]
    seeds: range
    quick: bool
    # The user's own attacks.
    attacks: Sequence[Attack]


@dataclass(frozen=True)
class Paper:
    """A paper's datasets, its parts, and the function that runs its experiments."""

    name: str
    citation: str
    sources: tuple[Source, ...]
    parts: tuple[Part, ...]
    seeds: int
    # Runs the experiments, and returns the frame of each `Sheet`.
    measure: Callable[[Request, Runner], list[pd.DataFrame]]
    # The part to which a user's own attacks add rows, if there is one.
    attacked: str | None = None


# The fewest seeds that give a useful interval.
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
    """Run the requested parts on the requested datasets. An empty list requests all of them."""
    _check("dataset", datasets, [each.name for each in paper.sources], paper)
    _check("part", only, [each.name for each in paper.parts], paper)
    parts = [each for each in paper.parts if not only or each.name in only]
    if attacks and paper.attacked is None:
        raise InputError("attacks= applies to the membership paper only.")
    if attacks and paper.attacked not in [each.name for each in parts]:
        raise InputError(f"Your own attacks are rows of {paper.attacked}, so add it to only=.")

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
            "give one of those in datasets=, or change only=."
        )
    skipped += [
        Skipped(part.name, f"the paper makes it for {' and '.join(part.datasets or ())} only")
        for part in idle
    ]
    parts = [part for part in parts if part not in idle]

    seeds = range(_QUICK_SEEDS if quick else paper.seeds)
    lines = pd.concat(paper.measure(Request(tables, parts, seeds, quick, attacks), runner))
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
