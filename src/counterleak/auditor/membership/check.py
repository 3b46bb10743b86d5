"""The membership check: choose a fair design, run the attacks, match the answers, and rule."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from counterleak.attacks.membership import own_record, probe
from counterleak.attacks.membership.shadows import shadow_rows
from counterleak.attacks.outsider import Access, People
from counterleak.auditor.check import Audit, Check, at_most
from counterleak.auditor.duplicates import has_duplicate
from counterleak.auditor.matching.other_columns import ColumnMatches, match_other_columns
from counterleak.auditor.matching.precision import restore_precision
from counterleak.auditor.matching.rows import EXACT, NEAREST, Matches, best_of
from counterleak.auditor.membership import controls, design, exposure, scoring, verdict
from counterleak.auditor.membership.distributions import compare_distributions
from counterleak.auditor.membership.game import AttackScores, Game
from counterleak.auditor.membership.rare_queries import rare_queries
from counterleak.auditor.membership.results import Controls, Copies, Match, Membership, Sampling
from counterleak.auditor.membership.signals import FamilyResults
from counterleak.auditor.options import Options
from counterleak.auditor.release import Release
from counterleak.auditor.results import LimitCheck, Outcome
from counterleak.auditor.splits import ROWS_PER_PERSON, DataSplit, HoldoutSplit
from counterleak.auditor.target import AuditTarget
from counterleak.config import Limits
from counterleak.core.leaks import COPY_KINDS, CopyKind, LeakKind
from counterleak.core.types import Floats
from counterleak.stats.controls import passes_unless_significant

_BY_VERDICT: dict[str, Outcome] = {
    "none-found": "met",
    "leak": "exceeded",
    "inconclusive": "undecided",
}
# Each kind of copy also shows as its parts, so a waiver of it covers those.
_PARTS: dict[CopyKind, tuple[CopyKind, ...]] = {
    "whole-rows": ("partial-rows", "values", "extremes"),
    "partial-rows": ("values", "extremes"),
    "values": ("extremes",),
}


class MembershipCheck(Check):
    """Whether the model or its explanations reveal who is in the training data."""

    name = "membership"
    result_type = Membership
    needs_calls = False

    def run(self, audit: Audit) -> Membership:
        audited, options, data = audit.audited, audit.options, audit.audited.data
        access: Access = "released" if audit.release.queries is None else "pairs"
        access = access if audited.explainer is None else "query"
        chosen = design.choose(audit)
        game, no_shadows = design.add_shadows(chosen.game, audited, audit.progress)
        audit.progress("Running the membership attacks")
        attacks, not_run = design.runnable(game, options.attacks, access, no_shadows)
        attack_scores = game.play(attacks)

        audit.progress("Matching the answers against the training rows")
        answers = _with_rare_paths(game, audit) if access == "query" else game.release
        matches = game.matcher.match(answers)
        columns = _match_other_columns(game, data, answers, matches)
        audit.progress("Testing the results")
        results = FamilyResults(game, attack_scores, matches, columns, options)
        evidence, paired = results.strengths(chosen.sham)
        checks = replace(chosen.controls, beats_sham=paired, direction=results.direction())
        if not audited.can_refit:
            checks = _with_release_controls(checks, game, data, matches)

        is_member, released, alone = game.sample.is_member, game.release.rows, results.alone
        # A tiny release may answer nobody but targets, and then only its copies can be counted.
        scores = {each.name: each.scores for each in attack_scores}
        best = scoring.BestAttack(scores or {"none": np.zeros(len(is_member))}, is_member)
        records = None if audited.queries is None else controls.own_records(audited.queries, data)
        context = verdict.AuditContext(
            access=access,
            likeness=chosen.likeness,
            released=len(game.shown),
            queries_are_members=records is not None and records.are_members,
            model_untested=audit.service is not None and alone is None,
            most_auc=best.headline.auc.high,
        )
        if verdict.rule(evidence, checks, context).source in (None, "model") and len(released):
            checks = replace(checks, planted=controls.planted(game, options.limits.alpha))
        ruling = verdict.rule(evidence, checks, context)

        if options.list_exposed:
            audit.progress("Finding the most exposed training rows")
            strongest = next((each for each in attack_scores if each.name == best.name), None)
            audit.exposed_rows = exposure.exposed_rows(
                game, lambda batch: _replay(batch, audited, strongest), matches
            )
        matched = results.matches()
        p_value = min(results.family.overall(), *(each.p_value for each in matched))
        return Membership(
            verdict=ruling.verdict,
            source=ruling.source,
            kinds=ruling.kinds,
            suspected=ruling.suspected,
            access=access,
            reason=ruling.reason,
            p_value=p_value if paired is None else max(p_value, paired.p_value),
            alpha=options.limits.alpha,
            headline=best.headline,
            attacks=tuple(
                scoring.summarise(each, is_member, results.p_values[each.name])
                for each in attack_scores
            ),
            not_run=not_run,
            by_access=scoring.by_access(attack_scores, is_member, access),
            model_alone=None if alone is None else alone.headline,
            explanations_add=None
            if alone is None
            else scoring.explanations_add(alone, results.successful, attack_scores, is_member),
            epsilon_lower_bound=best.epsilon() if ruling.trusted else None,
            breakdowns=tuple(exposure.break_down(game, best, options.group)),
            growth=tuple(exposure.growth(game, attacks)) if len(game.shown) else (),
            linkage=exposure.link(game, options.quasi_identifiers),
            distributions=compare_distributions(
                data.schema, data.train.one_row_each().rows, released
            )
            if len(released)
            else (),
            own_records=records,
            copies=_copies(game, answers, matches, matched),
            matches=matched,
            controls=checks,
            sampling=_sampling(game, data, chosen),
            trusted=ruling.trusted,
            explanations_tested=verdict.why_untested(checks, context) is None,
        )

    def most_calls(self, audited: AuditTarget, holdout: HoldoutSplit, options: Options) -> int:
        data, reference = audited.data, len(holdout.reference)
        rows = 2 * holdout.target_count * (ROWS_PER_PERSON if data.by_person else 1)
        features = len(data.schema.columns)
        # Each target is also predicted for the strata, for `confidence`, and perhaps for a label.
        calls = (3 + own_record.CALLS_PER_TARGET) * rows + reference + options.max_targets
        if options.list_exposed:
            batches = -(-min(len(data.train), exposure.MAX_SCORED) // exposure.LEAST_BATCH)
            calls += batches * probe.most_calls(
                exposure.LEAST_BATCH + rows // 2, reference, features
            )
        return calls + probe.most_calls(rows, reference, features)

    def is_limited(self, limits: Limits) -> bool:
        return limits.covers_membership

    def compare(self, result: Membership, limits: Limits) -> Iterator[LimitCheck]:
        for name, limit, measured in (
            ("max_auc", limits.max_auc, result.headline.auc),
            ("max_tpr_at_1pct_fpr", limits.max_tpr_at_1pct_fpr, result.headline.tpr_at_1pct_fpr),
        ):
            if limit is not None:
                outcome = at_most(limit, measured) if result.trusted else "undecided"
                yield LimitCheck(name, limit, measured, outcome)
        # A few copied rows hardly move an AUC, so no limit on that excuses them.
        if limits.covers_membership and _has_copies(result.kinds, limits.waive):
            yield LimitCheck("copies", 0, None, "exceeded")
        elif limits.covers_membership and _has_copies(result.suspected, limits.waive):
            yield LimitCheck("copies", 0, None, "undecided")

    def outcome(self, result: Membership, limits: Limits) -> Outcome:
        return "met" if limits.covers_membership else _BY_VERDICT[result.verdict]

    def cut_short(self, result: Membership, reason: str) -> Membership:
        """Keep the figures, which settle nothing: the service may have been failing for a while."""
        return replace(
            result, verdict="inconclusive", source=None, kinds=(), reason=reason, trusted=False
        )


def _has_copies(kinds: Collection[LeakKind], waived: Collection[CopyKind]) -> bool:
    covered = {part for kind in waived for part in (kind, *_PARTS.get(kind, ()))}
    return any(kind in kinds and kind not in covered for kind in COPY_KINDS)


def _with_rare_paths(game: Game, audit: Audit) -> Release:
    """Return the release, followed by the answers to unusual queries."""
    assert game.service is not None
    known, answered = game.sample.members.joined(game.sample.non_members).rows, game.release.queries
    # People who were answered once are likely to be owed an answer again.
    bases = answered if answered is not None and len(answered) else audit.holdout.queries.rows
    count, rng = audit.options.max_targets, game.rng("rare paths")
    asked = People(rare_queries(game.schema, bases, known, count, rng), None)
    answers = game.release.joined(Release.of(asked, game.service.explain(asked.rows)))
    if audit.audited.can_refit:
        return answers
    return replace(answers, rows=restore_precision(answers.rows, [known]))


def _match_other_columns(
    game: Game, data: DataSplit, answers: Release, matches: Matches
) -> ColumnMatches | None:
    if answers.other_columns is None or not answers.other_columns.shape[1]:
        return None
    numbers = game.sample.members.numbers, game.sample.non_members.numbers
    sides = [file.iloc[rows] for file, rows in zip(data.files, numbers, strict=True)]
    known = pd.concat(sides, ignore_index=True)
    own = [each for each in (answers.queries, answers.query_columns) if each is not None]
    queries = pd.concat(own, axis=1) if own else None
    return match_other_columns(answers.other_columns, queries, known, np.concat(numbers), matches)


def _with_release_controls(
    checks: Controls, game: Game, data: DataSplit, matches: Matches
) -> Controls:
    """Add the controls for answers that were not made here, and so may come from any rows."""
    copied = best_of(list(game.matcher.row_excess(matches, False).values())).p_value
    recoded = controls.recoded_columns(game.release.rows, data)
    return replace(
        checks, holdout_copies=passes_unless_significant(copied), recoded_columns=recoded
    )


def _replay(game: Game, audited: AuditTarget, scored: AttackScores | None) -> Floats:
    """Run the attack behind `scored` on the targets of another game."""
    if scored is None:
        return np.zeros(len(game.sample.targets))
    if scored.attack.shadows:
        game = design.with_shadows(game, audited, scored.attack.shadows == "explainer")
    return next(each.scores for each in game.play([scored.attack]) if each.name == scored.name)


def _copies(game: Game, answers: Release, matches: Matches, tests: tuple[Match, ...]) -> Copies:
    members, non_members = game.sample.members, game.sample.non_members
    chance = len(members) / (len(members) + len(non_members))
    ours, total = matches.weights[game.matcher.is_member].sum(axis=0), matches.weights.sum(axis=0)
    return Copies(
        released=len(answers),
        exact=int(has_duplicate(game.schema, answers.rows, members.rows).sum()),
        training_rows=float(ours[EXACT]),
        training_rows_by_chance=float(total[EXACT] * chance),
        nearest_share=float(ours[NEAREST] / total[NEAREST]) if len(answers) else None,
        nearest_share_by_chance=chance,
        p_value=min(each.p_value for each in tests if each.kind in ("whole-rows", "partial-rows")),
    )


def _sampling(game: Game, data: DataSplit, chosen: design.Design) -> Sampling:
    is_member, reference = game.sample.is_member, len(game.reference)
    return Sampling(
        design=chosen.name,
        unit="person" if data.by_person else "row",
        members=int(is_member.sum()),
        non_members=int((~is_member).sum()),
        reference=reference,
        shadows=len(game.shadows),
        shadow_rows=shadow_rows(len(game.sample.targets), reference) if game.shadows else 0,
        holdout_rows_of_members=data.set_aside,
        duplicates_merged=chosen.duplicates_merged,
    )
