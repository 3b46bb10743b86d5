"""`counterleak.reproduce`: run a paper's experiments, and set the results beside its own."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from counterleak.attacks.membership import ATTACKS
from counterleak.auditor.options import on_cluster, options_from
from counterleak.auditor.splits import MAX_TARGETS
from counterleak.core.errors import InputError, unknown
from counterleak.core.files import check_writable
from counterleak.core.types import Progress
from counterleak.pipeline.arguments import names_in
from counterleak.pipeline.provenance import versions
from counterleak.reproductions import PAPERS
from counterleak.reproductions.membership.attacks import RAW
from counterleak.reproductions.report import Reproduction
from counterleak.reproductions.study import run_study
from counterleak.reproductions.units import Runner


def reproduce(
    paper: str,
    data: str | os.PathLike[str],
    *,
    quick: bool = False,
    only: str | Sequence[str] = (),
    datasets: str | Sequence[str] = (),
    attacks: Any = (),
    cache: str | os.PathLike[str] | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Reproduction:
    """Reproduce the `membership` or the `extraction` paper.

    Args:
        data: A folder of the paper's tables, as docs/reproducing.md describes them. One that is
            missing is skipped, and the report names it.
        quick: Three seeds and smaller settings. Its figures are not comparable with the paper's.
        only: The parts to make, such as "table4". By default all.
        datasets: The tables to use, such as "adult". By default all.
        attacks: Membership attacks of your own, as for `audit`. Each adds rows to Table 4.
        cache: A folder in which each unit of work is kept once it is done, so that a later call
            resumes. It holds counterfactuals, and so rows of the tables.
        jobs: How many processes work at once. It does not change the report.
        cluster: The address of a Dask scheduler, whose workers then do that work.
        progress: Told of each unit as it is done.
    """
    if paper not in PAPERS:
        raise unknown("paper", paper, PAPERS)
    if not Path(data).is_dir():
        raise InputError(f"{data} is not a folder; give the one that holds the paper's tables.")
    options = options_from(0, jobs, MAX_TARGETS, attacks, ())
    own = [attack for attack in options.attacks if attack not in ATTACKS]
    if any(RAW in attack.names for attack in own):
        raise InputError(f"More than one attack is called {RAW!r}; rename yours.")
    folder = None if cache is None else Path(cache)
    if folder is not None:
        check_writable(folder)
    with on_cluster(options, cluster) as spread:
        runner = Runner(folder, spread.jobs, versions(), progress or (lambda step: None))
        return run_study(
            PAPERS[paper], Path(data), names_in(datasets), names_in(only), own, quick, runner
        )
