"""Independent tasks, their measurements, and the cache that lets an interrupted run resume.

A task gets its dataset as an argument and returns a frame. It touches no file, so it can run in any
process or on any machine, and only the parent process writes the cache.
"""

import hashlib
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import pandas as pd

from counterleak.core.files import write_together
from counterleak.core.parallel import Jobs, deterministic, stream_jobs
from counterleak.core.types import Progress
from counterleak.reproductions.datasets import Dataset

FORMAT = 1

Settings = TypeVar("Settings")


@dataclass(frozen=True, eq=False, repr=False)
class Task(Generic[Settings]):
    """One function to run on one dataset, with one seed."""

    # A top-level function, so that the task can be pickled.
    work: Callable[["Task[Settings]"], pd.DataFrame]
    dataset: Dataset
    seed: int
    # A frozen dataclass, whose repr is part of the key.
    settings: Settings
    # What an earlier task made from the same dataset, seed and settings.
    earlier: pd.DataFrame | None = None

    @property
    def label(self) -> str:
        return f"{self.dataset.name}, seed {self.seed}"


def perform(task: Task[Any]) -> bytes:
    """Run a task and return Parquet, so that fresh and cached results are read the same way."""
    with deterministic():
        result = task.work(task)
    result.attrs = {"format": FORMAT}
    return result.to_parquet()


@dataclass(frozen=True)
class Runner:
    """Run tasks in parallel, and cache their results."""

    # The cache folder, or None to cache nothing.
    cache: Path | None
    jobs: Jobs
    # The versions of counterleak and its libraries, which are part of the cache key.
    versions: Mapping[str, str]
    progress: Progress

    def run(self, step: str, tasks: Sequence[Task[Any]]) -> list[pd.DataFrame]:
        """Return each task's result in order, running only the tasks that are not in the cache."""
        found = {n: kept for n, task in enumerate(tasks) if (kept := self._kept(task)) is not None}
        missing = [n for n in range(len(tasks)) if n not in found]
        if tasks:
            self.progress(f"{step}: {len(found)} of {len(tasks)} found in the cache")
        results = stream_jobs(perform, [tasks[n] for n in missing], self.jobs)
        for n, result in zip(missing, results, strict=True):
            if self.cache is not None:
                write_together(self.cache, {self._file(tasks[n]): result})
            found[n] = pd.read_parquet(io.BytesIO(result))
            self.progress(f"{step}: {len(found)} of {len(tasks)} done ({tasks[n].label})")
        return [found[n] for n in range(len(tasks))]

    def _file(self, task: Task[Any]) -> str:
        work = task.work.__module__, task.work.__name__
        key = FORMAT, work, task.dataset.digest, task.seed, task.settings, dict(self.versions)
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return f"{task.dataset.name}-{work[1]}-{digest}.parquet"

    def _kept(self, task: Task[Any]) -> pd.DataFrame | None:
        if self.cache is None:
            return None
        try:
            kept = pd.read_parquet(self.cache / self._file(task))
        except (OSError, ValueError):
            # Absent or damaged: either way the task is performed again.
            return None
        return kept if kept.attrs.get("format") == FORMAT else None


class Sheet:
    """A task's measurements: one line per figure, with the table and row that it belongs to."""

    def __init__(self, task: Task[Settings], **labels: object) -> None:
        """Start an empty sheet. `labels` apply to every line."""
        self._shared = {"dataset": task.dataset.name, **labels}
        self._seed = task.seed
        self._lines: list[dict[str, object]] = []

    def add(self, table: str, figures: Mapping[str, float], **labels: object) -> None:
        texts = {key: str(label) for key, label in (self._shared | labels).items()}
        self._lines += [
            {"table": table, **texts, "seed": self._seed, "measure": name, "value": float(value)}
            for name, value in figures.items()
        ]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._lines)
