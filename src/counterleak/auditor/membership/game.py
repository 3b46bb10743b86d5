"""Play one membership game: hand each attack an outsider and the targets, and collect evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from counterleak.attacks.membership import ATTACKS, Attack
from counterleak.attacks.outsider import Outsider, People, Shadow
from counterleak.auditor.matching.rows import Matcher
from counterleak.auditor.membership.family import Evidence
from counterleak.auditor.release import Release
from counterleak.auditor.splits import ChallengeSet
from counterleak.core.errors import InputError, redacted
from counterleak.core.parallel import Jobs, map_jobs
from counterleak.core.random import stream
from counterleak.core.schema import Schema
from counterleak.core.service import Calls, Meter, NoService, Predictions, Service, ServiceStopped
from counterleak.core.types import Floats, Ints
from counterleak.stats.cross_fitting import FOLDS, cross_fitted_ranks
from counterleak.stats.permutation import rank_weights
from counterleak.stats.roc import neutral

# Attacks see a random part of a larger release. Copies are counted in all of it.
MAX_RELEASED = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class AttackScores:
    """One score for each target, and what the attack behind it spent."""

    name: str
    attack: Attack
    scores: Floats
    calls: Calls


@dataclass(frozen=True, eq=False, repr=False)
class Game:
    """The targets, and all that attacks on them may be given."""

    schema: Schema
    sample: ChallengeSet
    reference: People
    release: Release
    service: Service | None
    # What attacks on the model alone call: a model whose training rows are `sample.members`.
    model: Service | None
    seed: int
    jobs: Jobs
    shadows: tuple[Shadow, ...] = ()

    @cached_property
    def predictions(self) -> Predictions | None:
        """The service's prediction for the first row of each target."""
        if self.service is None:
            return None
        return self.service.predict(self.sample.targets.rows.iloc[self.sample.first_rows])

    @property
    def strata(self) -> Ints:
        """Each target's decided class, or true class with no model. Tests are repeated in each."""
        if self.predictions is not None:
            return self.predictions.classes
        labels, first = self.sample.targets.labels, self.sample.first_rows
        return np.zeros_like(first) if labels is None else labels[first]

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.schema, self.sample.members, self.sample.non_members, self.rng("ties"))

    @cached_property
    def shown(self) -> Release:
        """The part of the release that attacks get, in random order."""
        sample = self.sample
        everyone = (
            sample.members.beside(sample.non_members) if self.release.is_given else sample.targets
        )
        theirs = everyone.rows[np.isin(everyone.persons, sample.targets.persons)]
        release = self.release.not_about(self.schema, theirs)
        return release.take(self.rng("shown").permutation(len(release))[:MAX_RELEASED])

    def rng(self, purpose: str) -> np.random.Generator:
        return stream(self.seed, f"membership {purpose}")

    def play(self, attacks: Sequence[Attack], shown: Release | None = None) -> list[AttackScores]:
        release = self.shown if shown is None else shown
        results = map_jobs(partial(self._play, release), attacks, self.jobs)
        return [scored for attack_scores in results for scored in attack_scores]

    def evidence(
        self, attack_scores: Sequence[AttackScores], matcher: Matcher, weights: Floats
    ) -> Evidence:
        """Return what is to be tested. `weights` has a line for each person of the `matcher`."""
        sample, targets = self.sample, self.sample.targets.persons[self.sample.first_rows]
        # People with more rows are matched more often, so each is compared with their like.
        sizes = matcher.sizes + (matcher.sizes.max() + 1) * sample.stratum_of(matcher.person_codes)
        return Evidence(
            attacks={scored.name: self._rank_weights(scored) for scored in attack_scores},
            target_is_member=sample.is_member,
            target_blocks=self._folds + FOLDS * sample.stratum_of(targets),
            matches=weights,
            is_member=matcher.is_member,
            blocks=sizes,
        )

    @property
    def _folds(self) -> Ints:
        """Each target's fold. They are in random order, so their positions can decide it."""
        return np.arange(len(self.sample.is_member)) % FOLDS

    def _rank_weights(self, scored: AttackScores) -> Floats:
        if not scored.attack.learns:
            return rank_weights(scored.scores, self.strata)
        # One fold's scores depend on the other's labels, so a permutation test holds for each fold
        # alone, and not for their sum.
        parts = []
        for fold in (self._folds == each for each in range(FOLDS)):
            within = rank_weights(scored.scores[fold], self.strata[fold])
            parts.append(np.zeros((len(fold), within.shape[1])))
            parts[-1][fold] = within
        return np.hstack(parts)

    def _play(self, release: Release, attack: Attack) -> list[AttackScores]:
        """Run one attack on what its access allows, and nothing more."""
        service = self.service if attack.reads_explanations else self.model
        meter = Meter(service if attack.access == "query" and service else NoService())
        queries = None if attack.access == "released" else release.queries
        outsider = Outsider(
            self.schema,
            meter,
            self.reference.take(np.arange(len(self.reference))),
            release.rows.copy(),
            None if queries is None else queries.copy(),
            self.shadows if attack.shadows else (),
        )
        targets = self.sample.targets.anonymous
        try:
            found = attack.score(outsider, targets, self.rng(attack.name))
            named = found if isinstance(found, Mapping) else {attack.name: found}
            scores = {name: np.asarray(named[name], dtype=float) for name in attack.names}
        except Exception as error:
            if attack in ATTACKS or isinstance(error, ServiceStopped):
                raise
            cause = str(error).rstrip(".") if isinstance(error, InputError) else redacted(error)
            raise InputError(f"The attack {attack.name!r} failed ({cause}).") from error
        for name, each in scores.items():
            if each.shape[:1] != (len(targets),) or each.ndim != 1 + attack.learns:
                raise InputError(
                    f"The attack {name!r} gave scores of shape {each.shape}, not one for each of "
                    f"{len(targets):,} targets."
                )
        if attack.learns:
            whose = self.sample.targets.order
            labels, folds = self.sample.is_member[whose], self._folds[whose]
            scores = {n: cross_fitted_ranks(each, labels, folds) for n, each in scores.items()}
        calls = Calls(meter.predict_calls, meter.explain_calls)
        return [
            AttackScores(name, attack, neutral(self.sample.per_target(each)), calls)
            for name, each in scores.items()
        ]
