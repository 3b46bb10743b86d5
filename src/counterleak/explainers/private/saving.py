"""Read and validate a saved private explainer: a JSON file with no training row and no code."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from counterleak.core.decision import Decision, problems
from counterleak.core.errors import InputError
from counterleak.core.files import accessing
from counterleak.core.schema import Schema
from counterleak.core.specs import parse_spec
from counterleak.explainers.private.base import SAVEABLE, PrivateExplainer
from counterleak.explainers.private.state import SavedFile, SavedModel
from counterleak.models.builtin.dp_mlp import PrivateModel
from counterleak.privacy.accounting import DELTA, MAX_EPSILON, MIN_EPSILON, total
from counterleak.privacy.results import Spend

FORMAT = 1
MAX_BYTES = 200_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Saved:
    """A saved explainer, and the private model that was saved with it, if any."""

    explainer: PrivateExplainer
    content: SavedFile

    @property
    def has_model(self) -> bool:
        return self.content.model is not None

    @property
    def model_epsilon(self) -> float:
        """What the saved model cost, or 0 if there is none."""
        return 0.0 if self.content.model is None else total(self.content.model.spends)[0]

    def model(self, schema: Schema, rule: Decision) -> PrivateModel:
        own = self.content.model
        assert own is not None
        return PrivateModel(schema, own.table, own.network.layers, own.spends, rule)


def read(path: Path) -> Saved:
    """Read a saved explainer, and refuse a file that is damaged or in a newer format."""
    with accessing(path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is too large to be a saved explainer; check the path.")
        data = path.read_bytes()
    try:
        content: Any = json.loads(data)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or not {"format", "learnt"} <= content.keys():
        raise InputError(
            f"{path} is not an explainer that counterleak fit saved, or it is cut short."
        )
    if content["format"] != FORMAT:
        raise InputError(f"{path} is in a newer format than this counterleak reads; upgrade it.")
    try:
        file = SavedFile.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {problems(error)}.") from None
    if len(file.learnt.columns) != len(file.learnt.table.marginals):
        raise InputError(f"{path} is damaged: its columns do not match its table; fit again.")
    settings = file.constraints.model_dump(exclude_defaults=True) | {
        "seed": file.seed,
        "unit": file.unit,
        "bounds": file.public.bounds,
        "public_categories": file.public.categories,
        "saved": file.learnt,
    }
    explainer = parse_spec(file.explainer, SAVEABLE, "private explainer", **settings)
    if not _adds_up(explainer, file.model):
        raise InputError(
            f"{path} is damaged: its spends are not those of a fit with epsilon "
            f"{explainer.epsilon:g}; restore it, or fit again."
        )
    return Saved(explainer, file)


def _adds_up(explainer: PrivateExplainer, network: SavedModel | None) -> bool:
    """Return whether a fit with the explainer's parameters could have had the listed spends."""
    learnt, epsilon = explainer.learnt, explainer.epsilon
    # Earlier versions did not charge the share of a column that has only missing values.
    is_full = all(each.categories or each.intervals for each in learnt.table.marginals)
    least = (0.9 if is_full else 0.3) * epsilon
    # A method that was given the table of a countergan-dp keeps that fit's generators and spends.
    has_sgd = explainer.table_share < 1 or bool(learnt.generators)
    if not _costs(learnt.spends, has_sgd, least, epsilon):
        return False
    return network is None or _costs(network.spends, True, MIN_EPSILON / 2, MAX_EPSILON)


def _costs(spends: tuple[Spend, ...], has_sgd: bool, least: float, most: float) -> bool:
    """Return whether the spends have the expected kinds, and an epsilon between the limits."""
    if sum(bool(each.steps) for each in spends) != has_sgd or len(spends) <= has_sgd:
        return False
    epsilon, delta = total(spends)
    return least <= epsilon <= most * 1.001 and delta <= DELTA


def load(path: str | os.PathLike[str]) -> PrivateExplainer:
    """Load a private explainer from the file that its `save` method wrote.

    Parameters
    ----------
    path : str or path-like
        The saved JSON file.

    Returns
    -------
    PrivateExplainer
        The explainer. Give it its model with ``fit(model)``, which spends no privacy.

    Examples
    --------
    >>> import pandas as pd
    >>> from counterleak.explainers import PrivateNice
    >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
    >>> explainer = PrivateNice(epsilon=5).fit(lambda rows: rows.income >= 50, X)
    >>> explainer.save("private.json")
    >>> load("private.json").fit(lambda rows: rows.income >= 50).privacy == explainer.privacy
    True
    """
    return read(Path(path)).explainer
