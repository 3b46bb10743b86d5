"""Run jobs on the workers of a Dask cluster. They receive whatever the work refers to."""

import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from typing import Any, TypeVar

import joblib

from counterleak.core.errors import InputError, redacted

Item = TypeVar("Item")
Result = TypeVar("Result")

# Seconds to wait for the scheduler, and for a worker when there is none.
_PATIENCE = 30
_QUEUED = 16


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                "A cluster needs Dask; install counterleak's 'cluster' extra."
            ) from None
        try:
            self._client = Client(address, timeout=_PATIENCE / 3, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"There is no Dask scheduler at {address!r} ({redacted(error)})."
            ) from None

    def close(self) -> None:
        self._client.close()

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        """Work that arrives on a worker runs there, as one job."""
        return int, (1,)

    def stream(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Results in order. Dask runs the jobs of a lost worker again on the others."""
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

        staffed = time.monotonic()
        while True:
            try:
                return bytes(future.result(timeout=1))
            except TimeoutError:
                if self._client.status == "running" and self._client.nthreads():
                    staffed = time.monotonic()
            except ImportError as error:
                raise InputError(
                    f"The cluster's workers lack {error.name!r}; install it on each."
                ) from None
            except (distributed.KilledWorker, distributed.CancelledError, OSError):
                raise InputError(
                    "The cluster lost its scheduler, or one job kept killing its workers; "
                    "check their logs and their memory."
                ) from None
            if time.monotonic() - staffed > _PATIENCE:
                raise InputError(f"The cluster has had no worker for {_PATIENCE} seconds.")


def _packed(work: object) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(work))
    except Exception as error:
        raise InputError(
            f"The model or an attack cannot be sent to a cluster ({redacted(error)}); "
            "use --jobs instead."
        ) from None


def _run(shared: bytes, parcel: bytes, theirs: str) -> bytes:
    import cloudpickle

    from counterleak.core.jobs import steady

    if (ours := version("counterleak")) != theirs:
        raise InputError(f"A worker has counterleak {ours}, not {theirs}; install the same on all.")
    # A worker may not start processes, and a forest that asks for some would warn of that.
    with steady(), joblib.parallel_config("threading"):
        return bytes(cloudpickle.dumps(cloudpickle.loads(shared)(cloudpickle.loads(parcel))))
