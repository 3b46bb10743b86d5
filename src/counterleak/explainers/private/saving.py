"""A private explainer as one JSON file, which holds no training row and runs no code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from counterleak.constraints.specification import Constraints
from counterleak.core.decision import Decision, Settings, problems
from counterleak.core.errors import InputError, listed
from counterleak.core.files import accessing, write_together
from counterleak.core.schema import Schema
from counterleak.core.specs import parse_spec
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.explainers.private.countergan import CounteRGanDp
from counterleak.explainers.private.nice import PrivateNice
from counterleak.explainers.private.state import PrivateState, Weights
from counterleak.models.builtin.dp_mlp import PrivateModel
from counterleak.models.model import Model
from counterleak.privacy.accounting import DELTA, MAX_EPSILON, MIN_EPSILON, Spends, total
from counterleak.privacy.results import Spend, Unit
from counterleak.privacy.synthesis import Public
from counterleak.privacy.table import SyntheticTable

FORMAT = 1
MAX_BYTES = 200_000_000
SAVEABLE: dict[str, type[PrivateExplainer]] = {
    kind.name: kind for kind in (PrivateNice, CounteRGanDp)
}


class _Network(Settings):
    table: SyntheticTable
    spends: Spends
    network: Weights


class _File(Settings):
    format: Literal[1]
    explainer: str
    seed: int
    unit: Unit
    constraints: Constraints
    public: Public
    learnt: PrivateState
    # A `dp-mlp` is saved too, because training it again would spend its budget again.
    model: _Network | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Saved:
    explainer: PrivateExplainer
    _network: _Network | None

    @property
    def has_model(self) -> bool:
        return self._network is not None

    @property
    def model_epsilon(self) -> float:
        """What the saved model cost, or 0 if there is none."""
        return 0.0 if self._network is None else total(self._network.spends)[0]

    def model(self, schema: Schema, rule: Decision) -> PrivateModel:
        assert self._network is not None
        own = self._network
        return PrivateModel(schema, own.table, own.network.layers, own.spends, rule)


def save(explainer: PrivateExplainer, model: Model | None, path: Path) -> None:
    learnt, network = explainer.learnt, None
    pairs = zip(learnt.columns, learnt.table.marginals, strict=True)
    plain = str | bool | int | float
    if odd := [
        c.name for c, each in pairs if not all(isinstance(v, plain) for v in each.categories)
    ]:
        raise InputError(
            f"The categories of {listed(odd)} cannot be saved; make them text or numbers."
        )
    if isinstance(model, PrivateModel):
        network = _Network(table=model.table, spends=model.spends, network=Weights.of(model.layers))
    content = _File(
        format=1,
        explainer=explainer.spec,
        seed=explainer.seed,
        unit=explainer.fitted_unit,
        constraints=explainer.constraints,
        public=explainer.public,
        learnt=learnt,
        model=network,
    )
    write_together(path.parent, {path.name: content.model_dump_json(exclude_defaults=True) + "\n"})


def read(path: Path) -> Saved:
    with accessing(path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is too large to be a saved explainer.")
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
        file = _File.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {problems(error)}.") from None
    if len(file.learnt.columns) != len(file.learnt.table.marginals):
        raise InputError(f"{path} is damaged: its columns do not match its table.")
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
    return Saved(explainer, file.model)


def _adds_up(explainer: PrivateExplainer, network: _Network | None) -> bool:
    """Whether a fit with the explainer's settings could have had the spends that are listed."""
    learnt, epsilon = explainer.learnt, explainer.epsilon
    # A fit uses up its budget, but for the share of any column that has only missing values.
    is_full = all(each.categories or each.intervals for each in learnt.table.marginals)
    least = (0.9 if is_full else 0.3) * epsilon
    if not _costs(learnt.spends, isinstance(explainer, CounteRGanDp), least, epsilon):
        return False
    return network is None or _costs(network.spends, True, MIN_EPSILON / 2, MAX_EPSILON)


def _costs(spends: tuple[Spend, ...], has_sgd: bool, least: float, most: float) -> bool:
    if sum(bool(each.steps) for each in spends) != has_sgd or len(spends) <= has_sgd:
        return False
    epsilon, delta = total(spends)
    return least <= epsilon <= most * 1.001 and delta <= DELTA


def load(path: str | Path) -> PrivateExplainer:
    """A saved explainer. Give it its model with `fit(model)`, which spends nothing."""
    return read(Path(path)).explainer
