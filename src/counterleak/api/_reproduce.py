"""The function `counterleak.reproduce`, which runs a paper's experiments."""

import os
from collections.abc import Sequence
from pathlib import Path

from counterleak.attacks.membership import ATTACKS
from counterleak.attacks.membership.attack import Attack
from counterleak.auditor.options import on_cluster, options_from
from counterleak.auditor.splits import MAX_TARGETS
from counterleak.core.errors import InputError, unknown
from counterleak.core.files import check_writable
from counterleak.core.types import Progress
from counterleak.pipeline.arguments import names_in, quiet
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
    attacks: Attack | str | Sequence[Attack | str] = (),
    cache: str | os.PathLike[str] | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Reproduction:
    """Run a paper's experiments, and set the results beside the published ones.

    Parameters
    ----------
    paper : {"membership", "extraction"}
        The paper to reproduce.
    data : path
        A folder of the paper's tables, as docs/reproducing.md describes them. A table that is
        missing is skipped, and the report names it.
    quick : bool, default=False
        Use three seeds and smaller settings. The figures are then not comparable with the paper's.
    only : str or sequence of str, default=()
        The parts to make, such as "table4". By default all.
    datasets : str or sequence of str, default=()
        The tables to use, such as "adult". By default all.
    attacks : Attack, str or sequence of those, default=()
        Membership attacks of your own, as for `audit`. Each adds rows to Table 4.
    cache : path, optional
        A folder in which finished work is kept, so that a later call resumes. It holds
        counterfactuals, and so rows of the tables.
    jobs : int, default=1
        How many processes work at once. It does not change the report.
    cluster : str, optional
        The address of a Dask scheduler, whose workers then do that work.
    progress : callable, optional
        Called with the name of each piece of work as it is done.

    Returns
    -------
    Reproduction
        The tables and figures, each beside the paper's. Its method `save` writes the report.

    Raises
    ------
    InputError
        If the input cannot be used. The message names the cause.

    Examples
    --------
    >>> import counterleak
    >>> result = counterleak.reproduce("membership", "tables", quick=True)  # doctest: +SKIP
    >>> result.save("reproduction")  # doctest: +SKIP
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
        runner = Runner(folder, spread.jobs, versions(), progress or quiet)
        return run_study(
            PAPERS[paper], Path(data), names_in(datasets), names_in(only), own, quick, runner
        )
