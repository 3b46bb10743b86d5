"""The membership check: choose a fair design, run the attacks, test them, and rule."""

from dataclasses import replace

import numpy as np
import pandas as pd

from counterleak.auditor import controls, sampling, scoring, verdict
from counterleak.auditor.copies import EXACT, NEAREST, has_twin
from counterleak.auditor.drift import compare_columns
from counterleak.auditor.family import Evidence, FamilyTest
from counterleak.auditor.game import Game, Play
from counterleak.auditor.subject import Subject
from counterleak.core.outsider import Outsider
from counterleak.core.randomness import stream
from counterleak.core.results.membership import (
    Control,
    Controls,
    Copies,
    Membership,
    NotRun,
    Sampling,
)
from counterleak.core.types import Progress
from counterleak.membership import ATTACKS, Attack
from counterleak.stats.permutation import centre_within

# The share of the training rows that a refitted explainer keeps.
_REFIT_SHARE = 0.75
_CONFIDENCE_BANDS = 20


def check_membership(
    subject: Subject,
    roles: sampling.Roles,
    outsider: Outsider,
    alpha: float,
    seed: int,
    progress: Progress,
) -> Membership:
    progress("Checking that training and holdout rows are alike")
    rng = stream(seed, "targets")
    sample = sampling.draw_targets(subject.train, roles.outside, roles.non_members, rng)
    game = Game(sample, outsider, ATTACKS, seed)
    sham = controls.Sham(game, len(roles.queries))
    schema = outsider.schema
    columns, differing = compare_columns(
        schema, subject.train, subject.holdout, game.rng("columns")
    )
    checks = Controls(
        sham=sham.control(),
        columns=columns,
        beats_sham=None,
        direction=Control(True, 1.0),
        planted=None,
        differing_columns=differing,
        holdout_with_twin=float(has_twin(schema, subject.holdout.rows, subject.train.rows).mean()),
    )
    refitted = not checks.rows_alike and subject.can_refit
    if refitted:
        progress("They differ: refitting the explainer on part of the training rows")
        game = _refit(game, subject, roles, rng)

    progress("Running the membership attacks")
    released = game.outsider.released
    not_run = _not_run(game, refitted)
    skipped = {each.name for each in not_run}
    plays = [game.play(attack) for attack in game.attacks if attack.name not in skipped]

    progress("Testing the results")
    evidence = game.evidence(plays, released, game.matcher)
    family = evidence.test(game.rng("family"))
    p_values = family.attacks()
    signals = _signals(game, plays, evidence, family, alpha)

    if no_box := [play.attack.name for play in plays if play.attack.access == "released"]:
        direction = controls.passes_unless_significant(family.reversed(no_box))
        checks = replace(checks, direction=direction)
    if signals.released and not refitted and not (signals.query and checks.rows_alike):
        checks = replace(checks, beats_sham=sham.beaten(alpha, copies_only=not checks.rows_alike))
    if verdict.leak_source(signals, checks, refitted) is None and len(released):
        checks = replace(checks, planted=controls.planted(game, alpha))

    is_member = game.sample.is_member
    best = scoring.headline(plays, is_member)
    ruling = verdict.rule(signals, checks, best, refitted, len(released))
    return Membership(
        verdict=ruling.verdict,
        source=ruling.source,
        access="query",
        reason=ruling.reason,
        p_value=family.overall(),
        alpha=alpha,
        headline=best,
        attacks=tuple(scoring.summarise(p, is_member, p_values[p.attack.name]) for p in plays),
        not_run=not_run,
        copies=_copies(game, evidence, family.copies()),
        controls=checks,
        sampling=Sampling(
            design="refit" if refitted else "holdout",
            members=int(is_member.sum()),
            non_members=int((~is_member).sum()),
            reference=len(roles.reference),
        ),
        trusted=ruling.trusted,
    )


def _refit(game: Game, subject: Subject, roles: sampling.Roles, rng: np.random.Generator) -> Game:
    """Members and non-members both from training, which is fair whatever the holdout is like."""
    inside, outside = sampling.split(subject.train, _REFIT_SHARE, rng)
    service = subject.service(inside)
    released = service.explain(roles.queries.rows).counterfactuals.reset_index(drop=True)
    return replace(
        game,
        sample=sampling.draw_targets(inside, outside, sampling.MAX_TARGETS, rng),
        outsider=replace(game.outsider, service=service, released=released),
    )


def _not_run(game: Game, refitted: bool) -> tuple[NotRun, ...]:
    skipped = []
    for attack in game.attacks:
        if attack.access == "released" and not len(game.outsider.released):
            skipped.append(NotRun(attack.name, "no counterfactual was released"))
        elif refitted and not attack.reads_explanations:
            skipped.append(NotRun(attack.name, "it needs a holdout that is like the training rows"))
    return tuple(skipped)


def _signals(
    game: Game, plays: list[Play], evidence: Evidence, family: FamilyTest, alpha: float
) -> verdict.Signals:
    p_values, copied = family.attacks(), family.copies() <= alpha
    found = [play.attack for play in plays if p_values[play.attack.name] <= alpha]
    model = any(not attack.reads_explanations for attack in found)
    return verdict.Signals(
        query=any(attack.access == "query" for attack in found),
        released=copied or any(attack.access == "released" for attack in found),
        model=model,
        explanations=copied
        or (model and _beyond_predictions(game, plays, evidence, found) <= alpha),
    )


def _beyond_predictions(
    game: Game, plays: list[Play], evidence: Evidence, found: list[Attack]
) -> float:
    """Whether successful attacks still succeed among targets of equal confidence and class.

    An attack that fails overall is left out. Given the confidence, any measure of density tells
    members apart, with or without explanations.
    """
    alone = next(play for play in plays if not play.attack.reads_explanations)
    bands = np.ceil(pd.Series(alone.scores).rank(pct=True).to_numpy() * _CONFIDENCE_BANDS)
    strata = game.decided * (_CONFIDENCE_BANDS + 1) + bands.astype(int)
    attacks = {
        attack.name: centre_within(evidence.attacks[attack.name], strata)
        for attack in found
        if attack.reads_explanations
    }
    return replace(evidence, attacks=attacks).test(game.rng("added")).overall() if attacks else 1.0


def _copies(game: Game, evidence: Evidence, p_value: float) -> Copies:
    released, inside = game.outsider.released, game.sample.inside.rows
    chance = float(evidence.is_inside.mean())
    ours, total = evidence.copies[evidence.is_inside].sum(axis=0), evidence.copies.sum(axis=0)
    return Copies(
        released=len(released),
        exact=int(has_twin(game.outsider.schema, released, inside).sum()),
        training_rows=float(ours[EXACT]),
        training_rows_by_chance=float(total[EXACT] * chance),
        nearest_share=float(ours[NEAREST] / total[NEAREST]) if len(released) else None,
        nearest_share_by_chance=chance,
        p_value=p_value,
    )
