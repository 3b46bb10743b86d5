"""Run independent pieces of work side by side. Each brings its own random stream."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Event
from typing import TypeVar

import joblib
from threadpoolctl import threadpool_limits

from counterleak.core.cluster import Cluster

Item = TypeVar("Item")
Result = TypeVar("Result")

# How many pieces of work run at once on this machine, or the cluster that runs them.
Jobs = int | Cluster

# One for each map that the current thread works for.
_stops: ContextVar[tuple[Event, ...]] = ContextVar("stops", default=())


@cache
def cores() -> int:
    return int(joblib.cpu_count())


@contextmanager
def steady() -> Iterator[None]:
    """Settings under which any number of jobs gives the same result.

    Work is spread over threads at a higher level than BLAS, whose sums would otherwise depend on
    its share of the cores. Warning filters are global, so jobs must not restore each other's.
    """
    with threadpool_limits(1, "blas"), warnings.catch_warnings():
        yield


def checkpoint() -> None:
    """End the current job if another has failed, or the user has pressed Ctrl-C."""
    if any(each.is_set() for each in _stops.get()):
        raise CancelledError


def map_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int | None = None
) -> list[Result]:
    """Apply `work`, which should release the GIL, to each item. No thread outlives the call."""
    checkpoint()
    if len(items) < 2 or threads == 1:
        return [work(item) for item in items]
    stop, outer = Event(), _stops.get()

    def run(item: Item) -> Result:
        _stops.set((*outer, stop))
        checkpoint()
        return work(item)

    with ThreadPoolExecutor(threads or cores()) as pool:
        try:
            futures = [pool.submit(run, item) for item in items]
            for future in as_completed(futures):
                future.result()
        finally:
            stop.set()
    return [future.result() for future in futures]


def map_jobs(work: Callable[[Item], Result], items: Sequence[Item], jobs: Jobs) -> list[Result]:
    """Short jobs. On this machine they are threads, and share their data."""
    if isinstance(jobs, Cluster):
        return list(jobs.stream(work, items))
    return map_threads(work, items, jobs)


def stream_jobs(
    work: Callable[[Item], Result], items: Sequence[Item], jobs: Jobs
) -> Iterator[Result]:
    """Long jobs, each in a process of its own. Results come in order, as soon as they are ready."""
    if isinstance(jobs, Cluster):
        yield from jobs.stream(work, items)
    else:
        yield from joblib.Parallel(jobs, return_as="generator")(map(joblib.delayed(work), items))


def chunks(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
