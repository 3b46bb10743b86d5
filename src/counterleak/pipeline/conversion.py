"""Give the synthetic table of a saved explainer another method, decision rule or constraints.

The table is the output of the private fit. Whatever is done with it is post-processing, so the
result keeps the epsilon, the privacy unit and the recorded spends of that fit.
"""

from dataclasses import replace
from pathlib import Path

from counterleak.config import Config
from counterleak.core.errors import InputError, listed
from counterleak.core.specs import parse_spec
from counterleak.explainers import EXPLAINERS, Explainer
from counterleak.explainers.private import saving
from counterleak.explainers.private.base import SAVEABLE, PrivateExplainer
from counterleak.explainers.private.state import SavedFile
from counterleak.models.signature import schema_for
from counterleak.pipeline.explainer_source import ExplainerChoice, rule_of


def check_saveable(explainer: Explainer) -> PrivateExplainer:
    """Return the explainer if it is private and has yet to be fitted, and raise otherwise."""
    if not isinstance(explainer, PrivateExplainer):
        raise InputError(
            f"{explainer.name} answers from the training rows themselves, so it "
            f"cannot be saved; choose the explainer from {listed(SAVEABLE)}."
        )
    if explainer.has_learnt:
        raise InputError(
            "This explainer is fitted already; use it as it is, or give its file to --from "
            "(from_file=) to change its method, decision rule or constraints."
        )
    return explainer


def with_table(explainer: PrivateExplainer, saved: saving.Saved, path: Path) -> PrivateExplainer:
    """Return `explainer` with the saved table, if that has the guarantee which it asks for."""
    stored = saved.explainer
    if (stored.epsilon, stored.unit) != (explainer.epsilon, explainer.unit):
        raise InputError(
            f"{path} has other settings (epsilon {stored.epsilon:g} per {stored.unit}); use "
            "those, or fit on the training rows with --refit to spend the budget again."
        )
    if explainer.table_share < 1 and explainer.spec != stored.spec:
        raise InputError(
            f"{explainer.spec} needs more than the synthetic table in {path}; fit it on the "
            "training rows with --refit, which spends the budget again."
        )
    # The model may still need the lists that were declared for the fit.
    old, new = stored.public, explainer.public
    bounds, categories = old.bounds | new.bounds, old.categories | new.categories
    return replace(explainer, saved=stored.saved, bounds=bounds, public_categories=categories)


def converted(
    path: Path, given: object, config: Config, seed: int, by_person: bool
) -> ExplainerChoice:
    """Open the saved explainer at `path`, and change only what `given` and the config set."""
    saved = saving.read(path)
    stored = saved.explainer
    if not isinstance(given, Explainer):
        spec = stored.spec if given is None else given
        asked = check_saveable(parse_spec(spec, EXPLAINERS, "explainer"))
        # A spec that states no epsilon gets that of the table.
        given = parse_spec(spec, {asked.name: type(asked)}, "explainer", epsilon=stored.epsilon)
        given = replace(given, seed=seed or stored.seed)
    asked = check_saveable(given)
    constraints = (
        stored.constraints.model_dump(exclude_defaults=True)
        | config.constraints.model_dump(exclude_unset=True)
        | asked.constraints.model_dump(exclude_defaults=True)
    )
    asked = replace(
        asked,
        unit="person" if by_person or asked.unit == "person" else stored.unit,
        bounds=config.public.bounds | asked.public.bounds,
        public_categories=config.public.categories | asked.public.categories,
        **constraints,
    )
    stated = config.decision.model_dump(exclude_none=True)
    rule = Config.parse({"decision": stored.learnt.decision.model_dump(exclude_none=True) | stated})
    learnt = stored.learnt.model_copy(update={"decision": rule.decision})
    explainer = replace(with_table(asked, saved, path), saved=learnt)
    return ExplainerChoice(explainer, str(path), replace(saved, explainer=explainer))


def check_without_model(explainer: PrivateExplainer) -> None:
    """Refuse a decision rule or constraints that do not suit the saved columns and classes."""
    learnt = explainer.learnt
    rows = explainer.scorable_rows({}, lambda rows: None)
    kinds = {str(each.name): each.kind for each in learnt.columns}
    schema = schema_for(rows, kinds, learnt.classes, learnt.decision)
    explainer.check_settings(schema, rows)


def changes(old: SavedFile, new: SavedFile) -> list[str]:
    """Name what differs between two files that hold the same table."""
    differs = {
        "method": (old.explainer, old.seed) != (new.explainer, new.seed),
        "decision rule": rule_of(old.learnt.decision) != rule_of(new.learnt.decision),
        "constraints": old.constraints != new.constraints,
        "public bounds or categories": old.public != new.public,
    }
    return [what for what, is_changed in differs.items() if is_changed]
