"""Choose a fair membership game, and the attacks that can be run in it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from counterleak.attacks.membership import Attack
from counterleak.attacks.membership.shadows import fit_shadows
from counterleak.attacks.outsider import ACCESS, Access, People
from counterleak.auditor import drift, splits
from counterleak.auditor.check import Audit
from counterleak.auditor.duplicates import has_duplicate, without_duplicates
from counterleak.auditor.membership.controls import Sham
from counterleak.auditor.membership.game import Game
from counterleak.auditor.membership.results import Controls, NotRun
from counterleak.auditor.membership.verdict import Likeness
from counterleak.auditor.records import Records
from counterleak.auditor.release import Release
from counterleak.auditor.target import MAX_RETRAINED_ROWS, AuditTarget
from counterleak.core.errors import InputError
from counterleak.core.random import stream
from counterleak.core.service import Service
from counterleak.core.types import Progress
from counterleak.stats.controls import Control

# The share of the training rows that a refitted explainer keeps.
_REFIT_SHARE = 0.75
# With less overlap, most members have no non-member to be compared with.
LEAST_OVERLAP = 0.4


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A membership game, and how fair its comparison of members with non-members is."""

    name: Literal["holdout", "refit", "matched"]
    likeness: Likeness
    game: Game
    # None if both sides are training rows.
    sham: Sham | None
    # Those that need no attack on the real release.
    controls: Controls
    duplicates_merged: bool


def choose(audit: Audit) -> Design:
    """Return the fairest design that can be had.

    That is the holdout as it is, if it is like the training rows. Failing that, it is a split of
    the training rows, if both model and explainer can be fitted again. Failing that, it compares
    members only with holdout rows that are like them.
    """
    audited, options, holdout_split = audit.audited, audit.options, audit.holdout
    audit.progress("Checking that training and holdout rows are alike")
    schema, train, holdout = audited.data.schema, audited.data.train, audited.data.holdout
    with_duplicate = float(has_duplicate(schema, holdout.rows, train.rows).mean())
    if merged := drift.duplicates_differ(schema, train, holdout):
        distinct = [without_duplicates(schema, side) for side in (train, holdout)]
        if merged := min(side.headcount for side in distinct) >= splits.MIN_TRAINING_ROWS:
            train, holdout = distinct
    draw = partial(
        splits.draw_targets,
        train,
        holdout_split.non_members.among(holdout),
        holdout_split.target_count,
        stream(options.seed, "targets"),
        holdout_split.candidates.among(holdout),
    )
    services = audit.service, audit.service
    reference, seed = holdout_split.reference, options.seed
    game = Game(schema, draw(), reference, audit.release, *services, seed, options.jobs)
    sham, rng = Sham(game, options.attacks), game.rng("columns")
    some = [side.shuffled(rng).between(0, drift.MOST_COMPARED) for side in (train, holdout)]
    known = drift.Covariates.of(schema, some[0], some[1], rng)
    columns, differing = known.compare(np.arange(len(known.persons)))
    controls = Controls(
        sham.control, columns, None, Control(True, 1.0), None, None, (), differing, with_duplicate
    )
    plain = Design("holdout", "exact", game, sham, controls, merged)
    if controls.rows_alike:
        return plain

    audit.progress("They differ: finding members and non-members who are alike")
    split = _Split(audited, train, game.rng("refit")) if audited.can_refit else None
    if split is None or split.model is None:
        if len(known.persons) < train.headcount + holdout.headcount:
            known = drift.Covariates.of(schema, train, holdout, rng)
        strata = np.zeros(known.persons.max() + 1, int)
        strata[known.persons] = known.strata(rng)
        overlap = drift.overlap(strata[known.persons], known.is_training)
        controls = replace(controls, overlap=overlap)
        if overlap >= LEAST_OVERLAP:
            game = replace(game, sample=draw(strata))
            sham = Sham(game, options.attacks)
            balance = known.compare(known.balanced(strata[known.persons], rng))[0]
            balance = min(balance, sham.control, key=lambda control: control.p_value)
            likeness: Likeness = "matched" if balance.passed else "partial"
            return Design(
                "matched", likeness, game, sham, replace(controls, matched=balance), merged
            )
    if split is None:
        return replace(plain, likeness="none", controls=controls)
    game = split.game(game, holdout_split.queries, options.max_targets)
    return Design("refit", "exact", game, None, controls, merged)


class _Split:
    """Members and non-members both from training, which is fair whatever the holdout is like.

    The model saw both sides, so attacks on the model alone get a clone that saw only the members.
    """

    def __init__(self, audited: AuditTarget, train: Records, rng: np.random.Generator) -> None:
        self._audited, self._rng = audited, rng
        self._members, self._non_members = splits.split(train, _REFIT_SHARE, rng)
        self.model: Service | None = None
        if len(self._members) <= MAX_RETRAINED_ROWS and train.labels is not None:
            with suppress(InputError):
                self.model = audited.shadow(self._members, rng, explains=False)

    def game(self, game: Game, queries: People, most_targets: int) -> Game:
        service = self._audited.refitted(self._members)
        return replace(
            game,
            sample=splits.draw_targets(self._members, self._non_members, most_targets, self._rng),
            release=Release.of(queries, service.explain(queries.rows)),
            service=service,
            model=self.model,
        )


def with_shadows(game: Game, audited: AuditTarget, explains: bool) -> Game:
    """Return the game with shadow models, or raise InputError if they cannot be fitted."""
    recipe = partial(audited.shadow, explains=explains)
    targets = game.sample.targets.anonymous
    return replace(
        game, shadows=fit_shadows(recipe, targets, game.reference, game.rng("shadows"), game.jobs)
    )


def runnable(
    game: Game, attacks: Sequence[Attack], access: Access, no_shadows: dict[str, str]
) -> tuple[list[Attack], tuple[NotRun, ...]]:
    """Return the attacks that can be run, and the others with their reasons.

    `no_shadows` says why there are no shadows of the "model" or of the "explainer".
    """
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


def add_shadows(
    game: Game, audited: AuditTarget, progress: Progress
) -> tuple[Game, dict[str, str]]:
    """Return the game with the shadows that can be fitted, and why the others cannot."""
    if audited.explainer is None:
        return game, dict.fromkeys(("model", "explainer"), "nothing is fitted for a given release")
    progress("Fitting shadow models")
    reasons = {"explainer": "it needs shadows, and the explainer cannot be fitted again"}
    if audited.can_refit:
        reasons["explainer"] += " on so few rows"
        with suppress(InputError):
            return with_shadows(game, audited, explains=True), {}
    try:
        return with_shadows(game, audited, explains=False), reasons
    except InputError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        return game, dict.fromkeys(
            ("model", "explainer"), f"it needs shadows, and {cause[:1].lower()}{cause[1:]}"
        )
