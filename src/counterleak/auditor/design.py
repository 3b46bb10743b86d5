"""Choose a fair membership game, and the attacks that can be played in it."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from counterleak.auditor import sampling
from counterleak.auditor.game import Game
from counterleak.auditor.release import Release
from counterleak.auditor.subject import Subject
from counterleak.core.errors import InputError
from counterleak.core.jobs import Jobs
from counterleak.core.outsider import ACCESS, Access, People
from counterleak.core.results.membership import NotRun
from counterleak.core.service import Answers
from counterleak.extraction import DEFAULT_ATTACKS
from counterleak.extraction import Attack as ExtractionAttack
from counterleak.membership import ATTACKS, Attack
from counterleak.membership.shadows import fit_shadows

# The share of the training rows that a refitted explainer keeps.
_REFIT_SHARE = 0.75
# On more rows than this, a copy of the model could take longer to train than all the rest.
MAX_RETRAINED_ROWS = 200_000


@dataclass(frozen=True)
class Options:
    seed: int = 0
    jobs: Jobs = 1
    max_targets: int = sampling.MAX_TARGETS
    attacks: Sequence[Attack] = ATTACKS
    extraction: Sequence[ExtractionAttack] = DEFAULT_ATTACKS
    group: str | None = None
    quasi_identifiers: Sequence[Hashable] = ()
    list_exposed: bool = False


def release_of(queries: People, answers: Answers) -> Release:
    return Release(
        answers.counterfactuals.reset_index(drop=True), queries.take(answers.answered).rows
    )


def refit(game: Game, subject: Subject, queries: People, options: Options) -> Game:
    """Members and non-members both from training, which is fair whatever the holdout is like.

    The model saw both sides, so attacks on the model alone get a copy that saw only the members'.
    """
    rng = game.rng("refit")
    inside, outside = sampling.split(subject.train, _REFIT_SHARE, rng)
    service = subject.refitted(inside)
    alone = None
    if len(inside) <= MAX_RETRAINED_ROWS and inside.labels is not None:
        with suppress(InputError):
            alone = subject.shadow(inside, rng, explains=False)
    return replace(
        game,
        sample=sampling.draw_targets(inside, outside, options.max_targets, rng),
        release=release_of(queries, service.explain(queries.rows)),
        service=service,
        model=alone,
    )


def with_shadows(game: Game, subject: Subject, explains: bool) -> Game:
    """Raises InputError if they cannot be fitted."""
    recipe = partial(subject.shadow, explains=explains)
    targets = game.sample.targets.anonymous
    return replace(
        game, shadows=fit_shadows(recipe, targets, game.reference, game.rng("shadows"), game.jobs)
    )


def playable(
    game: Game, attacks: Sequence[Attack], access: Access, no_shadows: dict[str, str]
) -> tuple[list[Attack], tuple[NotRun, ...]]:
    """`no_shadows` says why there are none of the "model" or of the "explainer"."""
    reasons = [_obstacle(game, attack, access, no_shadows) for attack in attacks]
    judged = list(zip(attacks, reasons, strict=True))
    not_run = tuple(NotRun(name, why) for attack, why in judged if why for name in attack.names)
    return [attack for attack, why in judged if not why], not_run


def _obstacle(game: Game, attack: Attack, access: Access, no_shadows: dict[str, str]) -> str | None:
    if not attack.reads_explanations:
        if game.service is None:
            return "it needs the model"
        if game.model is None:
            return "it needs a holdout like the training rows, or a model that can be trained again"
    elif ACCESS.index(attack.access) > ACCESS.index(access):
        return (
            "it needs an explainer to call"
            if attack.access == "query"
            else "it needs the query behind each counterfactual"
        )
    elif attack.access != "query" and not len(game.shown):
        return "no counterfactual was released to anyone but the targets"
    return no_shadows.get(attack.shadows or "")


def shadow_obstacles(game: Game, subject: Subject | None) -> tuple[Game, dict[str, str]]:
    """The game with its shadows if they can be fitted, and else the reasons."""
    if subject is None:
        return game, dict.fromkeys(("model", "explainer"), "nothing is fitted for a given release")
    reasons = {
        "explainer": "it needs shadows, and the explainer cannot be fitted again on so few rows"
    }
    if not subject.can_refit:
        reasons = {"explainer": "it needs shadows, and the explainer cannot be fitted again"}
    else:
        with suppress(InputError):
            return with_shadows(game, subject, explains=True), {}
    try:
        return with_shadows(game, subject, explains=False), reasons
    except InputError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        return game, dict.fromkeys(
            ("model", "explainer"), f"it needs shadows, and {cause[:1].lower()}{cause[1:]}"
        )
