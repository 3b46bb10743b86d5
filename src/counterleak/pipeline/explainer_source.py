"""Turn a spec, the path of a saved explainer or an object into the explainer to use."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from counterleak.config import Config
from counterleak.constraints.specification import Constraints
from counterleak.core.decision import Decision
from counterleak.core.errors import InputError, listed
from counterleak.core.schema import class_name
from counterleak.core.specs import parse_spec
from counterleak.explainers import EXPLAINERS, Explainer
from counterleak.explainers.private import saving
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.models.builtin.dp_mlp import DpMlp
from counterleak.pipeline import provenance
from counterleak.pipeline.model_source import ModelSource
from counterleak.pipeline.provenance import Input

# A spec such as "nice:k=3", the path of a saved explainer, or an object.
ExplainerSource = str | os.PathLike[str] | Explainer

# The keys of a decision that describe the model, and not the rule.
_ABOUT_MODEL = {"classes", "outputs"}


@dataclass(frozen=True, eq=False, repr=False)
class ExplainerChoice:
    """The explainer that the user chose, and the file that it came from if it was saved."""

    explainer: Explainer
    # The spec or path, as `--explainer` takes it.
    option: str
    saved: saving.Saved | None = None
    inputs: tuple[Input, ...] = ()

    @property
    def private(self) -> PrivateExplainer | None:
        """The explainer, if it is differentially private."""
        return self.explainer if isinstance(self.explainer, PrivateExplainer) else None

    def merged_config(self, config: Config) -> Config:
        """Return the config with the explainer's own kinds, categories and decision rule."""
        config = config.with_kinds(self.explainer.constraints.kinds)
        if explainer := self.private:
            lists = explainer.public.categories
            if explainer.has_learnt:
                names = {str(each.name) for each in explainer.learnt.columns}
                lists = {name: each for name, each in lists.items() if name in names}
            config = config.with_categories(lists)
        if self.saved is None:
            return config
        learnt = self.saved.explainer.learnt
        configured, stored = rule_of(config.decision), rule_of(learnt.decision)
        if configured and stored and configured != stored:
            raise InputError(
                f"{self.option} was saved with another decision rule than the config has; "
                "leave that out of the config, or change the file with counterleak fit --from."
            )
        rule = config.decision if configured else learnt.decision
        rule = rule.model_copy(
            update={
                key: getattr(config.decision, key) or getattr(learnt.decision, key)
                for key in _ABOUT_MODEL
            }
        )
        kinds = {str(each.name): each.kind for each in learnt.columns}
        return config.with_kinds(kinds).model_copy(update={"decision": rule})

    def model_source(self, source: ModelSource, is_default: bool) -> ModelSource:
        """Return the private model that was saved with the explainer, unless another is named."""
        if self.saved and self.saved.has_model and (is_default or source.stand_in == DpMlp.name):
            return ModelSource(None, DpMlp.name, saved=self.saved)
        return source


def rule_of(decision: Decision) -> dict[str, str]:
    """Return the keys of a decision that set its rule, in a form that can be compared."""
    stated = decision.model_dump(exclude_none=True, exclude=_ABOUT_MODEL)
    return {key: class_name(value) for key, value in stated.items()}


def choose_explainer(
    given: object, config: Config, seed: int, by_person: bool = False
) -> ExplainerChoice:
    """Open an explainer, and add the config's constraints and public facts to its own.

    An object keeps its own seed. With `by_person`, a private one protects people, and not rows.
    """
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _is_path(given)):
        saved = saving.read(path := Path(given))
        inputs = (provenance.of_file("explainer", path),)
        return ExplainerChoice(
            _constrained(saved.explainer, config.constraints), str(path), saved, inputs
        )
    if not isinstance(given, Explainer):
        given = parse_spec(given, EXPLAINERS, "explainer", seed=seed)
    explainer = _constrained(given, config.constraints)
    chosen = ExplainerChoice(explainer.per_person() if by_person else explainer, explainer.spec)
    if (private := chosen.private) is None or private.has_learnt:
        return chosen
    own, public = private.public, config.public
    bounds, categories = public.bounds | own.bounds, public.categories | own.categories
    return replace(chosen, explainer=replace(private, bounds=bounds, public_categories=categories))


def _is_path(text: str) -> bool:
    name = text.partition(":")[0].strip()
    return name not in EXPLAINERS and (any(mark in name for mark in "./\\") or Path(text).is_file())


def _constrained(explainer: Explainer, constraints: Constraints) -> Explainer:
    """Add the config's constraints to the explainer, unless they contradict its own."""
    own = explainer.constraints.model_dump(exclude_defaults=True)
    asked = constraints.model_dump(exclude_defaults=True)
    if not (added := {key: value for key, value in asked.items() if own.get(key) != value}):
        return explainer
    if twice := added.keys() & own.keys():
        raise InputError(
            f"The explainer and the config both set {listed(sorted(twice))}, and differ; "
            "set each constraint in one place."
        )
    if explainer.is_fitted:
        raise InputError(
            f"The explainer is fitted already, without the config's {listed(added)}; "
            "give it unfitted, or with those constraints."
        )
    return replace(explainer, **added)
