"""Independent units of work, and the cache that lets a run resume.

A unit gets its table as an argument and returns a frame. It touches no file, so it can run in any
process or on any machine, and only the parent writes the cache.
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
class Unit(Generic[Settings]):
    # A top-level function, so that the unit can be pickled.
    work: Callable[["Unit[Settings]"], pd.DataFrame]
    dataset: Dataset
    seed: int
    # A frozen dataclass, whose repr is part of the key.
    settings: Settings
    # What an earlier unit made from the same dataset, seed and settings.
    earlier: pd.DataFrame | None = None

    @property
    def label(self) -> str:
        return f"{self.dataset.name}, seed {self.seed}"


def perform(unit: Unit[Any]) -> bytes:
    """The result as Parquet, so that a fresh one and a cached one are read in the same way."""
    with deterministic():
        result = unit.work(unit)
    result.attrs = {"format": FORMAT}
    return result.to_parquet()


@dataclass(frozen=True)
class Runner:
    # None keeps nothing.
    cache: Path | None
    jobs: Jobs
    # Of counterleak and the libraries that it computes with.
    versions: Mapping[str, str]
    progress: Progress

    def run(self, step: str, units: Sequence[Unit[Any]]) -> list[pd.DataFrame]:
        """Each unit's result, in their order. Only those that the cache lacks are performed."""
        found = {n: kept for n, unit in enumerate(units) if (kept := self._kept(unit)) is not None}
        missing = [n for n in range(len(units)) if n not in found]
        if units:
            self.progress(f"{step}: {len(found)} of {len(units)} found in the cache")
        results = stream_jobs(perform, [units[n] for n in missing], self.jobs)
        for n, result in zip(missing, results, strict=True):
            if self.cache is not None:
                write_together(self.cache, {self._file(units[n]): result})
            found[n] = pd.read_parquet(io.BytesIO(result))
            self.progress(f"{step}: {len(found)} of {len(units)} done ({units[n].label})")
        return [found[n] for n in range(len(units))]

    def _file(self, unit: Unit[Any]) -> str:
        work = unit.work.__module__, unit.work.__name__
        key = FORMAT, work, unit.dataset.digest, unit.seed, unit.settings, dict(self.versions)
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return f"{unit.dataset.name}-{work[1]}-{digest}.parquet"

    def _kept(self, unit: Unit[Any]) -> pd.DataFrame | None:
        if self.cache is None:
            return None
        try:
            kept = pd.read_parquet(self.cache / self._file(unit))
        except (OSError, ValueError):
            # Absent or damaged: either way the unit is performed again.
            return None
        return kept if kept.attrs.get("format") == FORMAT else None
