"""Run independent pieces of work side by side."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def cores() -> int:
    return int(joblib.cpu_count())


def map_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `work`, which should release the GIL, to each item, and keep their order."""
    if len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(cores())
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def map_jobs(work: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> list[Result]:
    """Up to `jobs` items at a time. Each brings its own random stream, so order is moot."""
    if jobs == 1:
        return [work(item) for item in items]
    return list(joblib.Parallel(jobs, prefer="threads")(map(joblib.delayed(work), items)))


def chunks(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def stream_jobs(
    work: Callable[[Item], Result], items: Sequence[Item], jobs: int
) -> Iterator[Result]:
    """Long jobs, each in a process of its own. Results come in order, as soon as they are ready."""
    yield from joblib.Parallel(jobs, return_as="generator")(map(joblib.delayed(work), items))
