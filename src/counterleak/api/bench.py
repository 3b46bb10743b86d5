"""The tables, model and options that audits share, checked once and loaded once."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from counterleak.api import provenance
from counterleak.api.cohorts import check_tables
from counterleak.api.data import Data, Table, load_table
from counterleak.api.endpoints import Description, remote_subject
from counterleak.api.exported import load_release
from counterleak.api.features import UNREAD, account
from counterleak.api.inputs import ModelSource
from counterleak.api.releases import build_release
from counterleak.api.specs import Chosen
from counterleak.api.subjects import Deployed, deploy_for_audit, subject_of
from counterleak.api.training import is_private, load_training, text_columns_of
from counterleak.auditor.design import Options
from counterleak.auditor.endpoint import run_endpoint_audit
from counterleak.auditor.run import run_audit, run_release_audit
from counterleak.auditor.subject import Population
from counterleak.config import Config
from counterleak.core.errors import unknown
from counterleak.core.jobs import steady
from counterleak.core.results.findings import Input, Run
from counterleak.core.types import Notify, Progress
from counterleak.report import Report
from counterleak.serving.policy import Policy
from counterleak.serving.remote.transport import Transport


class Bench:
    def __init__(
        self,
        source: ModelSource,
        data: Data,
        config: Config,
        checks: tuple[str, ...],
        options: Options,
        progress: Progress,
        private: bool = False,
    ) -> None:
        """With `private`, the rows are prepared as they would be for a private fit."""
        self._private = private
        self._source, self._data, self._config = source, data, config
        self._checks, self._progress = checks, progress
        public = {
            name: (*(each.bounds or ()), *(each.categories or ()))
            for name, each in config.columns.items()
        }
        self._options = replace(options, public=public)
        train = load_training(source, data, config, options.group)
        self._text = text_columns_of(source, train)
        self._sides = [train]
        if data.X_holdout is not None:
            holdout = load_table(
                data.X_holdout,
                data.y_holdout,
                data.target,
                "the holdout",
                self._text,
                train,
                data.encoding,
            )
            self._sides.append(holdout.noting(data.person, options.group))
        check_tables(self._sides)

    @cached_property
    def deployed(self) -> Deployed:
        with steady():
            deployed = deploy_for_audit(
                self._source,
                self._sides,
                self._config,
                self._options.seed,
                self._progress,
                self._private,
            )
        return deployed._replace(population=self._checked(deployed.population))

    def silent(self) -> Self:
        """A copy that can be sent to another machine, which a progress display cannot."""
        bench = copy.copy(self)
        bench._progress = lambda step: None
        return bench

    def audit(
        self,
        chosen: Chosen | Callable[[pd.DataFrame], Any],
        policies: tuple[Policy, ...],
        progress: Progress | None = None,
    ) -> Report:
        explainer, inputs = (
            (chosen.explainer, chosen.inputs) if isinstance(chosen, Chosen) else (chosen, ())
        )
        subject = subject_of(self.deployed, explainer, policies)
        # A user's function may have a state of its own, so the order of its calls must be fixed.
        options = self._options if isinstance(chosen, Chosen) else replace(self._options, jobs=1)
        with steady():
            findings, exposed = run_audit(
                subject, self._checks, self._config.limits, options, progress or self._progress
            )
        run = replace(
            self._run(subject.population, inputs), policies=tuple(each.spec for each in policies)
        )
        return Report(findings, run, exposed)

    def audit_release(self, released: Any, queries: Any, has_model: bool) -> Report:
        train, encoding = self._sides[0], self._data.encoding
        rows, asked = load_release(released, queries, train, self._text, encoding)
        tables = {"released": rows} | ({} if asked is None else {"queries": asked})
        source, seed = self._source if has_model else None, self._options.seed
        given = build_release(rows, asked, source, self._sides, self._config, seed)
        given = replace(given, population=self._checked(given.population))
        with steady():
            findings, exposed = run_release_audit(
                given, self._config.limits, self._options, self._progress
            )
        unused = UNREAD if has_model else "not in the release"
        run = self._run(given.population, _fingerprints(tables, given.population), unused)
        return Report(
            findings, replace(run, model=run.model if has_model else None, stand_in=False), exposed
        )

    def audit_endpoint(self, transport: Transport, told: Description, notify: Notify) -> Report:
        options, limits = self._options, self._config.limits
        subject = remote_subject(transport, told, self._sides, self._config, options.seed)
        subject = replace(subject, population=self._checked(subject.population))
        with steady():
            findings, exposed = run_endpoint_audit(
                subject, self._checks, limits, options, self._progress, notify
            )
        run = replace(self._run(subject.population, ()), model=transport.address, stand_in=False)
        return Report(findings, run, exposed)

    def _checked(self, population: Population) -> Population:
        """Check the quasi-identifiers, and add the columns that are not features."""
        for name in self._options.quasi_identifiers:
            if name not in population.schema.columns:
                raise unknown("feature", name, population.schema.columns)
        files = (self._sides[0].with_index(), self._sides[-1].with_index())
        return replace(population, files=files)

    def _run(self, population: Population, inputs: Sequence[Input], unused: str = UNREAD) -> Run:
        schema, sides = (
            population.schema,
            dict(zip(("train", "holdout"), self._sides, strict=False)),
        )
        merges = not (self._private or is_private(self._source.stand_in))
        left_out, notes = account(self._sides[0], self._source, schema.columns, unused, merges)
        return Run(
            model=self._source.name,
            stand_in=self._source.stand_in is not None,
            target=self._data.target,
            person=self._data.person,
            features=dict(zip(map(str, schema.columns), schema.kinds, strict=True)),
            left_out=left_out,
            notes=notes,
            training_rows=len(population.train),
            holdout_rows=len(population.holdout),
            holdout_given=self._data.X_holdout is not None,
            policies=(),
            checks=self._checks,
            seed=self._options.seed,
            config=self._config.model_dump(mode="json", exclude_defaults=True),
            inputs=(*self._source.inputs, *_fingerprints(sides, population), *inputs),
            versions=provenance.versions(),
        )


def _fingerprints(tables: dict[str, Table], population: Population) -> list[Input]:
    return [
        provenance.of_table(role, each.only(population.schema.columns))
        for role, each in tables.items()
    ]
