"""Identify everything that decides a service's answers, to match a server with an audit.

An audit and a server both call `fingerprint_of`. It fits nothing and spends no privacy budget.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from counterleak.core.parallel import deterministic
from counterleak.core.schema import class_name
from counterleak.pipeline import Pipeline, provenance
from counterleak.pipeline.explainer_source import ExplainerChoice
from counterleak.serving.policies import CallBudget, Policy, Shaping
from counterleak.tables.table import Table

_CHECKSUM_ROWS = 2_000


@dataclass(frozen=True)
class Fingerprint:
    """What `serve --signed-off` compares with the service that it is about to start.

    Attributes
    ----------
    model : str or None
        The SHA-256 of the file that holds the model, or None if it came from no file.
    model_checksum : float or None
        A weighted mean of that model's probabilities on synthetic rows, or on training rows if the
        explainer is not private. It changes when code that the file only refers to changes.
    explainer : str or None
        The SHA-256 of a saved explainer, or of the settings and training rows of one that is not
        private. None if the same explainer cannot be made again.
    spec : str
        The explainer's name and settings.
    seed : int
        The explainer's seed.
    training_rows : str or None
        The SHA-256 of the features and labels that an explainer which is not private learns from.
    features : dict of str
        The kind of each feature.
    classes : tuple of str
        The names of the classes.
    decision, constraints : dict
        The decision rule and the constraints, whether the config or the explainer sets them.
    policies : tuple of str
        The policies, in the order in which they apply.
    """

    model: str | None
    model_checksum: float | None
    explainer: str | None
    spec: str
    seed: int
    training_rows: str | None
    features: dict[str, str]
    classes: tuple[str, ...]
    decision: dict[str, str]
    constraints: dict[str, Any]
    policies: tuple[str, ...]


def fingerprint_of(
    pipeline: Pipeline, chosen: ExplainerChoice, policies: Sequence[Policy]
) -> Fingerprint:
    """Identify the pipeline's model with one of its explainers, under these policies."""
    explainer, schema, model = chosen.explainer, pipeline.schema, model_hash(pipeline, chosen)
    rows = pipeline.training.rows if (is_repeatable := _is_repeatable(chosen)) else None
    if model and chosen.saved and chosen.private:
        rows = pipeline.synthetic_table(chosen.private).rows
    rule = pipeline.config.decision.model_dump(exclude_none=True, exclude={"classes"})
    return Fingerprint(
        model=model,
        model_checksum=None if model is None or rows is None else _checksum(pipeline, rows),
        explainer=explainer_hash(pipeline, chosen),
        spec=explainer.spec,
        seed=int(explainer.seed),
        training_rows=_training_hash(pipeline) if is_repeatable else None,
        features=dict(zip(map(str, schema.columns), schema.kinds, strict=True)),
        classes=schema.classes,
        decision={key: class_name(value) for key, value in rule.items()},
        constraints=_constraints(chosen),
        policies=tuple(each.spec for each in sorted(policies, key=_stage)),
    )


def model_hash(pipeline: Pipeline, chosen: ExplainerChoice) -> str | None:
    """Return the SHA-256 of the file that holds the model, or None if there is no such file."""
    files = chosen.inputs if pipeline.source.saved else pipeline.source.inputs
    return files[0].sha256 if files else None


def explainer_hash(pipeline: Pipeline, chosen: ExplainerChoice) -> str | None:
    """Return the SHA-256 of a saved explainer, or of all that decides one which is not private."""
    if chosen.saved:
        return chosen.inputs[0].sha256
    if not _is_repeatable(chosen):
        return None
    explainer = chosen.explainer
    parts = [explainer.spec, int(explainer.seed), _constraints(chosen), _training_hash(pipeline)]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _training_hash(pipeline: Pipeline) -> str:
    rows, labels = pipeline.training.rows, pipeline.training.labels
    table = Table(rows, None if labels is None else pd.Series(labels), "", None)
    return provenance.of_table("train", table).sha256


def _constraints(chosen: ExplainerChoice) -> dict[str, Any]:
    return chosen.explainer.constraints.model_dump(mode="json", exclude_defaults=True)


def _is_repeatable(chosen: ExplainerChoice) -> bool:
    """Return whether the explainer's settings and the training rows decide all its answers.

    A private fit draws new noise, a fitted object may hold any rows, and a user's class may change.
    """
    is_built_in = type(chosen.explainer).__module__.startswith("counterleak.")
    return is_built_in and not chosen.private and not chosen.explainer.is_fitted


def _checksum(pipeline: Pipeline, rows: pd.DataFrame) -> float | None:
    """Return one number for the model's outputs. A hash would differ between two processors."""
    columns = list(pipeline.schema.columns)
    if not set(columns) <= set(rows.columns):
        # The explainer was saved for another model, and its fit will say so.
        return None
    rows = rows[columns].iloc[:: -(-len(rows) // _CHECKSUM_ROWS)]
    with deterministic():
        outputs = np.nan_to_num(pipeline.fit_model().predict(rows).probabilities)
    weights = np.cos(np.arange(outputs.size)).reshape(outputs.shape)
    return round(float((weights * outputs).sum() / len(rows)), 12)


def _stage(policy: Policy) -> tuple[bool, float]:
    """Return when a policy applies. Only within one stage does the user's order matter."""
    return isinstance(policy, CallBudget), policy.order if isinstance(policy, Shaping) else np.inf
