"""The membership check: choose a fair design, run the attacks, match the answers, and rule."""

from dataclasses import replace

import numpy as np
import pandas as pd

from counterleak.attacks.membership.shadows import shadow_rows
from counterleak.attacks.outsider import Access, People
from counterleak.auditor import splits
from counterleak.auditor.duplicates import has_duplicate
from counterleak.auditor.matching.other_columns import ColumnMatches, match_other_columns
from counterleak.auditor.matching.precision import restore_precision
from counterleak.auditor.matching.rows import EXACT, NEAREST, Matches, best_of
from counterleak.auditor.membership import controls, design, scoring, verdict
from counterleak.auditor.membership.distributions import compare_distributions
from counterleak.auditor.membership.exposure import break_down, exposed_rows, growth, link
from counterleak.auditor.membership.game import AttackScores, Game
from counterleak.auditor.membership.rare_queries import rare_queries
from counterleak.auditor.membership.results import Copies, Match, Membership, Sampling
from counterleak.auditor.membership.signals import Results
from counterleak.auditor.options import Options
from counterleak.auditor.release import Release, own_records, recoded_columns
from counterleak.auditor.splits import DataSplit
from counterleak.auditor.target import AuditTarget, GivenRelease
from counterleak.core.service import Service
from counterleak.core.types import Floats, Progress
from counterleak.stats.controls import CONTROL_LEVEL, passes_unless_significant


def check_membership(
    source: AuditTarget | GivenRelease,
    holdout_split: splits.HoldoutSplit,
    service: Service | None,
    release: Release,
    alpha: float,
    options: Options,
    progress: Progress,
) -> tuple[Membership, pd.DataFrame | None]:
    """Return the findings and, if they were asked for, the most exposed rows."""
    data_split, schema = source.data_split, source.data_split.schema
    audit_target = source if isinstance(source, AuditTarget) else None
    foreign = audit_target is None or not audit_target.can_refit
    access: Access = "query" if audit_target else "released" if release.queries is None else "pairs"
    chosen = design.choose(
        data_split, audit_target, holdout_split, service, release, options, progress
    )

    if audit_target is not None:
        progress("Fitting shadow models")
    game, no_shadows = design.shadow_obstacles(chosen.game, audit_target)
    progress("Running the membership attacks")
    attacks, not_run = design.playable(game, options.attacks, access, no_shadows)
    plays = game.play(attacks)

    progress("Matching the answers against the training rows")
    answers = game.release
    if audit_target is not None:
        answers = _with_rare_paths(game, holdout_split.queries, options.max_targets, foreign)
    matches = game.matcher.match(answers)
    columns = _match_other_columns(game, data_split, answers, matches)
    excess = game.matcher.row_excess(matches, True) | game.matcher.value_excess(
        matches, options.public
    )
    if columns is not None:
        excess["other-columns"] = columns.excess

    progress("Testing the results")
    results = Results(game, plays, matches, columns, excess, alpha)
    evidence, paired = results.strengths(chosen.sham)
    no_box = [play.name for play in plays if play.attack.access == "released"]
    direction = results.family.reversed(no_box, slice(NEAREST + 1))
    checks = replace(
        chosen.controls, beats_sham=paired, direction=passes_unless_significant(direction)
    )
    if foreign:
        copied = best_of(list(game.matcher.row_excess(matches, False).values())).p_value
        known = data_split.train.joined(data_split.holdout).rows
        checks = replace(
            checks,
            holdout_copies=passes_unless_significant(copied),
            recoded_columns=recoded_columns(schema, game.release.rows, known),
        )
    records = None
    if isinstance(source, GivenRelease) and source.queries is not None:
        records = own_records(
            schema, source.queries, data_split.train, data_split.holdout, CONTROL_LEVEL
        )
    is_member, released, alone = game.sample.is_member, game.release.rows, results.alone
    # A tiny release may answer nobody but targets, and then only its copies can be counted.
    guesses = {play.name: play.scores for play in plays} or {"none": np.zeros(len(is_member))}
    best = scoring.Best(guesses, is_member)
    context = verdict.AuditContext(
        access=access,
        likeness=chosen.likeness,
        released=len(game.shown),
        queries_are_members=records is not None and records.are_members,
        model_untested=service is not None and alone is None,
        most_auc=best.headline.auc.high,
    )
    if verdict.rule(evidence, checks, context).source in (None, "model") and len(released):
        checks = replace(checks, planted=controls.planted(game, alpha))
    ruling = verdict.rule(evidence, checks, context)

    linkage = None
    if options.quasi_identifiers and len(released):
        inside, outside = game.sample.inside.rows, game.sample.outside.rows
        linkage = link(schema, options.quasi_identifiers, released, inside, outside)
    trained, matched = data_split.train.one_row_each().rows, results.matches()
    p_value = min(results.family.overall(), *(each.p_value for each in matched))
    found = Membership(
        verdict=ruling.verdict,
        source=ruling.source,
        kinds=ruling.kinds,
        suspected=ruling.suspected,
        access=access,
        reason=ruling.reason,
        p_value=p_value if paired is None else max(p_value, paired.p_value),
        alpha=alpha,
        headline=best.headline,
        attacks=tuple(scoring.summarise(p, is_member, results.p_values[p.name]) for p in plays),
        not_run=not_run,
        by_access=scoring.by_access(
            [p for p in plays if audit_target or p.attack.reads_explanations], is_member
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
        copies=_copies(game, answers, matches, matched),
        matches=matched,
        controls=checks,
        sampling=_sampling(game, data_split, chosen),
        trusted=ruling.trusted,
        explanations_tested=verdict.why_untested(checks, context) is None,
    )
    if not options.list_exposed:
        return found, None
    progress("Finding the most exposed training rows")
    strongest = next((play for play in plays if play.name == best.name), None)
    return found, exposed_rows(game, lambda batch: _replay(batch, audit_target, strongest), matches)


def _with_rare_paths(game: Game, queries: People, count: int, foreign: bool) -> Release:
    """Return the release, followed by the answers to `count` unusual queries."""
    assert game.service is not None
    sample, answered = game.sample, game.release.queries
    known = sample.inside.joined(sample.outside).rows
    # People who were answered once are likely to be owed an answer again.
    bases = answered if answered is not None and len(answered) else queries.rows
    asked = People(rare_queries(game.schema, bases, known, count, game.rng("rare paths")), None)
    answers = game.release.joined(design.release_of(asked, game.service.explain(asked.rows)))
    return replace(answers, rows=restore_precision(answers.rows, [known])) if foreign else answers


def _match_other_columns(
    game: Game, data_split: DataSplit, answers: Release, matches: Matches
) -> ColumnMatches | None:
    if answers.other_columns is None or not answers.other_columns.shape[1]:
        return None
    sides = zip(data_split.files, (game.sample.inside, game.sample.outside), strict=True)
    known = pd.concat([file.iloc[side.numbers] for file, side in sides], ignore_index=True)
    own = [each for each in (answers.queries, answers.query_columns) if each is not None]
    queries = pd.concat(own, axis=1) if own else None
    numbers = np.append(game.sample.inside.numbers, game.sample.outside.numbers)
    return match_other_columns(answers.other_columns, queries, known, numbers, matches)


def _replay(game: Game, audit_target: AuditTarget | None, play: AttackScores | None) -> Floats:
    if play is None:
        return np.zeros(len(game.sample.targets))
    if audit_target is not None and play.attack.shadows:
        game = design.with_shadows(game, audit_target, play.attack.shadows == "explainer")
    return next(each.scores for each in game.play([play.attack]) if each.name == play.name)


def _copies(game: Game, answers: Release, matches: Matches, tests: tuple[Match, ...]) -> Copies:
    inside, outside = game.sample.inside, game.sample.outside
    chance = len(inside) / (len(inside) + len(outside))
    ours, total = matches.weights[game.matcher.is_inside].sum(axis=0), matches.weights.sum(axis=0)
    return Copies(
        released=len(answers),
        exact=int(has_duplicate(game.schema, answers.rows, inside.rows).sum()),
        training_rows=float(ours[EXACT]),
        training_rows_by_chance=float(total[EXACT] * chance),
        nearest_share=float(ours[NEAREST] / total[NEAREST]) if len(answers) else None,
        nearest_share_by_chance=chance,
        p_value=min(each.p_value for each in tests if each.kind in ("whole-rows", "partial-rows")),
    )


def _sampling(game: Game, data_split: DataSplit, chosen: design.Design) -> Sampling:
    is_member, reference = game.sample.is_member, len(game.reference)
    return Sampling(
        design=chosen.name,
        unit="person" if data_split.by_person else "row",
        members=int(is_member.sum()),
        non_members=int((~is_member).sum()),
        reference=reference,
        shadows=len(game.shadows),
        shadow_rows=shadow_rows(len(game.sample.targets), reference) if game.shadows else 0,
        holdout_rows_of_members=data_split.set_aside,
        duplicates_merged=chosen.duplicates_merged,
    )
