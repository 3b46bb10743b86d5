"""The membership check: choose a fair design, run the attacks, test them, and rule."""

from dataclasses import replace

import numpy as np
import pandas as pd

from counterleak.auditor import controls, design, sampling, scoring, verdict
from counterleak.auditor.breakdowns import break_down, growth
from counterleak.auditor.copies import EXACT, NEAREST, Matches
from counterleak.auditor.distributions import compare_distributions
from counterleak.auditor.drift import compare_columns
from counterleak.auditor.exposed import exposed_rows
from counterleak.auditor.game import Game, Play
from counterleak.auditor.linkage import link
from counterleak.auditor.release import Release, own_records, recoded_columns
from counterleak.auditor.signals import Results
from counterleak.auditor.subject import GivenRelease, Population, Subject
from counterleak.auditor.twins import has_twin
from counterleak.core.outsider import Access
from counterleak.core.randomness import stream
from counterleak.core.results.membership import Control, Controls, Copies, Membership, Sampling
from counterleak.core.service import Service
from counterleak.core.types import Floats, Progress
from counterleak.membership.shadows import shadow_rows


def check_membership(
    source: Subject | GivenRelease,
    roles: sampling.Roles,
    service: Service | None,
    release: Release,
    alpha: float,
    options: design.Options,
    progress: Progress,
) -> tuple[Membership, pd.DataFrame | None]:
    """The findings and, if they were asked for, the most exposed rows."""
    population, schema = source.population, source.population.schema
    subject = source if isinstance(source, Subject) else None
    foreign = subject is None or not subject.can_refit
    access: Access = "query" if subject else "released" if release.queries is None else "pairs"

    progress("Checking that training and holdout rows are alike")
    rng = stream(options.seed, "targets")
    sample = sampling.draw_targets(population.train, roles.outside, roles.non_members, rng)
    game = Game(
        schema, sample, roles.reference, release, service, service, options.seed, options.jobs
    )
    sham = controls.Sham(game, options.attacks)
    checks = _first_controls(game, population, sham, foreign)
    refitted = not checks.rows_alike and not foreign
    if subject is not None and refitted:
        progress("They differ: refitting on part of the training rows")
        game = design.refit(game, subject, roles.queries, options)

    if subject is not None:
        progress("Fitting shadow models")
    game, no_shadows = design.shadow_obstacles(game, subject)
    progress("Running the membership attacks")
    attacks, not_run = design.playable(game, options.attacks, access, no_shadows)
    plays = game.play(attacks)

    progress("Testing the results")
    matches = game.matcher.match(game.release)
    results = Results(game, plays, matches, alpha, foreign, checks.rows_alike)
    signals = results.signals()
    no_box = [play for play in plays if play.attack.access == "released"]
    direction = results.family.reversed([play.name for play in no_box])
    checks = replace(checks, direction=controls.passes_unless_significant(direction))
    if foreign:
        copied = matches.excess(inside=False).at_all
        checks = replace(checks, holdout_copies=controls.passes_unless_significant(copied))
    p_value = results.family.overall()
    if signals.released and not refitted and verdict.leak_source(signals, checks, refitted) is None:
        paired = sham.beaten(no_box, alpha, copies_only=not checks.rows_alike)
        checks, p_value = replace(checks, beats_sham=paired), max(p_value, paired.p_value)
    if verdict.leak_source(signals, checks, refitted) in (None, "model") and len(game.release):
        checks = replace(checks, planted=controls.planted(game, alpha))

    records = None
    if isinstance(source, GivenRelease) and source.queries is not None:
        records = own_records(
            schema, source.queries, population.train, population.holdout, controls.CONTROL_LEVEL
        )
    is_member, released = game.sample.is_member, game.release.rows
    # A tiny release may answer nobody but targets, and then only its copies can be counted.
    guesses = {play.name: play.scores for play in plays} or {"none": np.zeros(len(is_member))}
    best = scoring.Best(guesses, is_member)
    setting = verdict.Circumstances(
        access,
        refitted,
        results.alone is not None,
        len(game.shown),
        records is not None and records.are_members,
    )
    ruling = verdict.rule(signals, checks, best.headline, setting)

    linkage = None
    if options.quasi_identifiers and len(released):
        inside, outside = game.sample.inside.rows, game.sample.outside.rows
        linkage = link(schema, options.quasi_identifiers, released, inside, outside)
    trained = population.train.one_row_each().rows
    alone = results.alone
    found = Membership(
        verdict=ruling.verdict,
        source=ruling.source,
        access=access,
        reason=ruling.reason,
        p_value=min(p_value, results.verbatim),
        alpha=alpha,
        headline=best.headline,
        attacks=tuple(scoring.summarise(p, is_member, results.p_values[p.name]) for p in plays),
        not_run=not_run,
        by_access=scoring.by_access(
            [p for p in plays if subject or p.attack.reads_explanations], is_member
        ),
        model_alone=None if alone is None else alone.headline,
        explanations_add=None
        if alone is None
        else scoring.explanations_add(alone, results.successful, plays, is_member),
        epsilon_lower_bound=best.epsilon() if ruling.trusted else None,
        breakdowns=tuple(break_down(game, best, options.group)),
        growth=tuple(growth(game, attacks)) if len(game.shown) else (),
        linkage=linkage,
        distributions=compare_distributions(schema, trained, released) if len(released) else (),
        own_records=records,
        copies=_copies(game, matches, min(results.family.copies(), results.verbatim)),
        controls=checks,
        sampling=_sampling(game, population, refitted),
        trusted=ruling.trusted,
        explanations_tested=verdict.spoiled(checks, setting) is None,
    )
    if not options.list_exposed:
        return found, None
    progress("Finding the most exposed training rows")
    strongest = next((play for play in plays if play.name == best.name), None)
    return found, exposed_rows(game, lambda batch: _replay(batch, subject, strongest), matches)


def _first_controls(
    game: Game, population: Population, sham: controls.Sham, foreign: bool
) -> Controls:
    """Those that need no attack on the real release."""
    schema, train, holdout = population.schema, population.train, population.holdout
    columns, differing = compare_columns(schema, train, holdout, game.rng("columns"))
    return Controls(
        sham=sham.control(),
        columns=columns,
        beats_sham=None,
        direction=Control(True, 1.0),
        planted=None,
        holdout_copies=None,
        recoded_columns=recoded_columns(schema, game.release.rows, train.joined(holdout).rows)
        if foreign
        else (),
        differing_columns=differing,
        holdout_with_twin=float(has_twin(schema, holdout.rows, train.rows).mean()),
    )


def _replay(game: Game, subject: Subject | None, play: Play | None) -> Floats:
    if play is None:
        return np.zeros(len(game.sample.targets))
    if subject is not None and play.attack.shadows:
        game = design.with_shadows(game, subject, play.attack.shadows == "explainer")
    return next(each.scores for each in game.play([play.attack]) if each.name == play.name)


def _copies(game: Game, matches: Matches, p_value: float) -> Copies:
    released, inside, outside = game.release.rows, game.sample.inside, game.sample.outside
    chance = len(inside) / (len(inside) + len(outside))
    ours, total = matches.weights[matches.is_inside].sum(axis=0), matches.weights.sum(axis=0)
    return Copies(
        released=len(released),
        exact=int(has_twin(game.schema, released, inside.rows).sum()),
        training_rows=float(ours[EXACT]),
        training_rows_by_chance=float(total[EXACT] * chance),
        nearest_share=float(ours[NEAREST] / total[NEAREST]) if len(released) else None,
        nearest_share_by_chance=chance,
        p_value=p_value,
    )


def _sampling(game: Game, population: Population, refitted: bool) -> Sampling:
    is_member, reference = game.sample.is_member, len(game.reference)
    return Sampling(
        design="refit" if refitted else "holdout",
        unit="person" if population.by_person else "row",
        members=int(is_member.sum()),
        non_members=int((~is_member).sum()),
        reference=reference,
        shadows=len(game.shadows),
        shadow_rows=shadow_rows(len(game.sample.targets), reference) if game.shadows else 0,
        holdout_rows_of_members=population.set_aside,
    )
