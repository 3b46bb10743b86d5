"""The tables, model and options that audits share, checked once and loaded once."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from counterleak.auditor.endpoint import Description, remote_target, run_endpoint_audit
from counterleak.auditor.given_release import build_release, load_release
from counterleak.auditor.options import Options
from counterleak.auditor.results import Run
from counterleak.auditor.run import run_audit, run_release_audit
from counterleak.auditor.splits import DataSplit, check_tables
from counterleak.auditor.target import Deployed, audit_target_of, deploy_for_audit
from counterleak.config import Config
from counterleak.core.errors import unknown
from counterleak.core.parallel import deterministic
from counterleak.core.types import Notify, Progress
from counterleak.pipeline import provenance
from counterleak.pipeline.explainer_source import Chosen
from counterleak.pipeline.model_source import ModelSource
from counterleak.pipeline.provenance import Input
from counterleak.pipeline.training import (
    UNREAD,
    account,
    is_private,
    load_training,
    text_columns_of,
)
from counterleak.report import Report
from counterleak.serving.client.transport import Transport
from counterleak.serving.policies.base import Policy
from counterleak.tables.table import Data, Table, load_table


class Auditor:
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
        with deterministic():
            deployed = deploy_for_audit(
                self._source,
                self._sides,
                self._config,
                self._options.seed,
                self._progress,
                self._private,
            )
        return deployed._replace(data_split=self._checked(deployed.data_split))

    def silent(self) -> Self:
        """A copy that can be sent to another machine, which a progress display cannot."""
        auditor = copy.copy(self)
        auditor._progress = lambda step: None
        return auditor

    def audit(
        self,
        chosen: Chosen | Callable[[pd.DataFrame], Any],
        policies: tuple[Policy, ...],
        progress: Progress | None = None,
    ) -> Report:
        explainer, inputs = (
            (chosen.explainer, chosen.inputs) if isinstance(chosen, Chosen) else (chosen, ())
        )
        audit_target = audit_target_of(self.deployed, explainer, policies)
        # A user's function may have a state of its own, so the order of its calls must be fixed.
        options = self._options if isinstance(chosen, Chosen) else replace(self._options, jobs=1)
        with deterministic():
            findings, exposed = run_audit(
                audit_target, self._checks, self._config.limits, options, progress or self._progress
            )
        run = replace(
            self._run(audit_target.data_split, inputs),
            policies=tuple(each.spec for each in policies),
        )
        return Report(findings, run, exposed)

    def audit_release(self, released: Any, queries: Any, has_model: bool) -> Report:
        train, encoding = self._sides[0], self._data.encoding
        rows, asked = load_release(released, queries, train, self._text, encoding)
        tables = {"released": rows} | ({} if asked is None else {"queries": asked})
        source, seed = self._source if has_model else None, self._options.seed
        given = build_release(rows, asked, source, self._sides, self._config, seed)
        given = replace(given, data_split=self._checked(given.data_split))
        with deterministic():
            findings, exposed = run_release_audit(
                given, self._config.limits, self._options, self._progress
            )
        unused = UNREAD if has_model else "not in the release"
        run = self._run(given.data_split, _fingerprints(tables, given.data_split), unused)
        return Report(
            findings, replace(run, model=run.model if has_model else None, stand_in=False), exposed
        )

    def audit_endpoint(self, transport: Transport, told: Description, notify: Notify) -> Report:
        options, limits = self._options, self._config.limits
        audit_target = remote_target(transport, told, self._sides, self._config, options.seed)
        audit_target = replace(audit_target, data_split=self._checked(audit_target.data_split))
        with deterministic():
            findings, exposed = run_endpoint_audit(
                audit_target, self._checks, limits, options, self._progress, notify
            )
        run = replace(
            self._run(audit_target.data_split, ()), model=transport.address, stand_in=False
        )
        return Report(findings, run, exposed)

    def _checked(self, data_split: DataSplit) -> DataSplit:
        """Check the quasi-identifiers, and add the columns that are not features."""
        for name in self._options.quasi_identifiers:
            if name not in data_split.schema.columns:
                raise unknown("feature", name, data_split.schema.columns)
        files = (self._sides[0].with_index(), self._sides[-1].with_index())
        return replace(data_split, files=files)

    def _run(self, data_split: DataSplit, inputs: Sequence[Input], unused: str = UNREAD) -> Run:
        schema, sides = (
            data_split.schema,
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
            training_rows=len(data_split.train),
            holdout_rows=len(data_split.holdout),
            holdout_given=self._data.X_holdout is not None,
            policies=(),
            checks=self._checks,
            seed=self._options.seed,
            config=self._config.model_dump(mode="json", exclude_defaults=True),
            inputs=(*self._source.inputs, *_fingerprints(sides, data_split), *inputs),
            versions=provenance.versions(),
        )


def _fingerprints(tables: dict[str, Table], data_split: DataSplit) -> list[Input]:
    return [
        provenance.of_table(role, each.only(data_split.schema.columns))
        for role, each in tables.items()
    ]
