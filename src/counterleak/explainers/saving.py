"""A private explainer as one JSON file, which holds no training row and runs no code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from counterleak.core.constraints import Constraints
from counterleak.core.decision import Decision, Settings, problems
from counterleak.core.errors import InputError, listed
from counterleak.core.files import accessing, write_together
from counterleak.core.results.privacy import Spend, Unit
from counterleak.core.schema import Schema
from counterleak.core.specs import parse_spec
from counterleak.explainers.countergan_private import CounteRGanDp
from counterleak.explainers.learnt import Learnt, Weights
from counterleak.explainers.private import PrivateExplainer
from counterleak.explainers.private_nice import PrivateNice
from counterleak.models.model import Model
from counterleak.models.private_network import PrivateModel
from counterleak.privacy.synthesis import Public
from counterleak.privacy.table import SyntheticTable

FORMAT = 1
MAX_BYTES = 200_000_000
SAVEABLE: dict[str, type[PrivateExplainer]] = {
    kind.name: kind for kind in (PrivateNice, CounteRGanDp)
}


class _Network(Settings):
    table: SyntheticTable
    spends: tuple[Spend, ...]
    network: Weights


class _File(Settings):
    format: Literal[1]
    explainer: str
    seed: int
    unit: Unit
    constraints: Constraints
    public: Public
    learnt: Learnt
    # A `dp-mlp` is saved too, because training it again would spend its budget again.
    model: _Network | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Saved:
    explainer: PrivateExplainer
    _network: _Network | None

    @property
    def has_model(self) -> bool:
        return self._network is not None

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
        unit=explainer.unit,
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
    return Saved(parse_spec(file.explainer, SAVEABLE, "private explainer", **settings), file.model)


def load(path: str | Path) -> PrivateExplainer:
    """A saved explainer. Give it its model with `fit(model)`, which spends nothing."""
    return read(Path(path)).explainer
