"""Run independent pieces of work side by side: in threads, in processes or on a Dask cluster."""

import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from threading import Event
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from counterleak.core.errors import InputError, redacted

Item = TypeVar("Item")
Result = TypeVar("Result")

# Seconds to wait for the scheduler, and for a worker when there is none.
_WAIT_SECONDS = 30
_QUEUED = 16


class Cluster:
    """A connection to a Dask scheduler."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                "A cluster needs Dask; install counterleak's 'cluster' extra."
            ) from None
        try:
            self._client = Client(address, timeout=_WAIT_SECONDS / 3, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"There is no Dask scheduler at {address!r} ({redacted(error)})."
            ) from None

    def close(self) -> None:
        self._client.close()

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        """Pickle as `jobs=1`, so that work which arrives on a worker runs serially there."""
        return int, (1,)

    def stream(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield the results in order. Dask runs the jobs of a lost worker again on the others."""
        import cloudpickle

        ours, ahead = version("counterleak"), _QUEUED + 2 * sum(self._client.nthreads().values())
        sent, futures = self._submit(bytes, _packed(work)), deque[Any]()
        for item in items:
            futures.append(self._submit(_run, sent, _packed(item), ours))
            # An item may hold a whole table, so only enough to keep the workers busy are sent.
            if len(futures) > ahead:
                yield cloudpickle.loads(self._result(futures.popleft()))
        while futures:
            yield cloudpickle.loads(self._result(futures.popleft()))

    def _submit(self, *call: Any) -> Any:
        with warnings.catch_warnings():
            # Dask prefers large data to be scattered, but cannot recover that from a lost worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*call, pure=False)

    def _result(self, future: Any) -> bytes:
        import distributed

        last_had_worker = time.monotonic()
        while True:
            try:
                return bytes(future.result(timeout=1))
            except TimeoutError:
                if self._client.status == "running" and self._client.nthreads():
                    last_had_worker = time.monotonic()
            except ImportError as error:
                raise InputError(
                    f"The cluster's workers lack {error.name!r}; install it on each."
                ) from None
            except (distributed.KilledWorker, distributed.CancelledError, OSError):
                raise InputError(
                    "The cluster lost its scheduler, or one job kept killing its workers; "
                    "check their logs and their memory."
                ) from None
            if time.monotonic() - last_had_worker > _WAIT_SECONDS:
                raise InputError(f"The cluster has had no worker for {_WAIT_SECONDS} seconds.")


def _packed(work: object) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(work))
    except Exception as error:
        raise InputError(
            f"The model or an attack cannot be sent to a cluster ({redacted(error)}); "
            "use --jobs instead."
        ) from None


def _run(shared: bytes, item: bytes, client_version: str) -> bytes:
    import cloudpickle

    if (ours := version("counterleak")) != client_version:
        raise InputError(
            f"A worker has counterleak {ours}, not {client_version}; install the same on all."
        )
    # A worker may not start processes, and a forest that asks for some would warn of that.
    with deterministic(), joblib.parallel_config("threading"):
        return bytes(cloudpickle.dumps(cloudpickle.loads(shared)(cloudpickle.loads(item))))


# How many pieces of work run at once on this machine, or the cluster that runs them.
Jobs = int | Cluster

# The stop signal of each call to `map_threads` that the current thread works for.
_stops: ContextVar[tuple[Event, ...]] = ContextVar("stops", default=())


@cache
def cores() -> int:
    return int(joblib.cpu_count())


@contextmanager
def deterministic() -> Iterator[None]:
    """Apply the settings under which any number of jobs gives the same result.

    BLAS gets one thread, because its sums would otherwise depend on its share of the cores. Warning
    filters are restored once here, because they are global and jobs would restore each other's.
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

    with ThreadPoolExecutor(threads or cores()) as executor:
        try:
            futures = [executor.submit(run, item) for item in items]
            for future in as_completed(futures):
                future.result()
        finally:
            stop.set()
    return [future.result() for future in futures]


def map_jobs(work: Callable[[Item], Result], items: Sequence[Item], jobs: Jobs) -> list[Result]:
    """Run short jobs on the cluster, or else in threads that share their data."""
    if isinstance(jobs, Cluster):
        return list(jobs.stream(work, items))
    if jobs == 1 or len(items) < 2:
        checkpoint()
        return list(map(work, items))
    return map_threads(work, items, jobs)


def stream_jobs(
    work: Callable[[Item], Result], items: Sequence[Item], jobs: Jobs
) -> Iterator[Result]:
    """Run long jobs in separate processes, and yield the results in order as they are ready."""
    if isinstance(jobs, Cluster):
        yield from jobs.stream(work, items)
    else:
        yield from joblib.Parallel(jobs, return_as="generator")(map(joblib.delayed(work), items))


def chunks(count: int, size: int) -> list[slice]:
    """Split `count` positions into consecutive slices of at most `size`."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
