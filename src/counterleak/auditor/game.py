"""Play one membership game: hand each attack an outsider and the targets, and collect evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from counterleak.auditor.copies import Matcher
from counterleak.auditor.family import Evidence
from counterleak.auditor.sampling import Sample
from counterleak.core.outsider import Outsider
from counterleak.core.randomness import stream
from counterleak.core.results.figures import Calls
from counterleak.core.service import Meter
from counterleak.core.types import Floats, Ints
from counterleak.membership import Attack
from counterleak.stats.permutation import rank_weights


@dataclass(frozen=True, eq=False, repr=False)
class Play:
    """What one attack guessed, and what it spent."""

    attack: Attack
    scores: Floats
    calls: Calls


@dataclass(frozen=True, eq=False, repr=False)
class Game:
    sample: Sample
    outsider: Outsider
    attacks: Sequence[Attack]
    seed: int

    @cached_property
    def decided(self) -> Ints:
        """Each target's predicted class. Tests are repeated within each."""
        return self.outsider.service.predict(self.sample.targets.rows).classes

    @cached_property
    def matcher(self) -> Matcher:
        sample = self.sample
        return Matcher(self.outsider.schema, sample.inside, sample.outside, self.rng("ties"))

    def rng(self, purpose: str) -> np.random.Generator:
        return stream(self.seed, f"membership {purpose}")

    def play(self, attack: Attack) -> Play:
        meter = Meter(self.outsider.service)
        outsider = replace(self.outsider, service=meter)
        scores = attack.score(outsider, self.sample.targets, self.rng(attack.name))
        return Play(attack, scores, Calls(meter.predict_calls, meter.explain_calls))

    def evidence(self, plays: Sequence[Play], released: pd.DataFrame, matcher: Matcher) -> Evidence:
        attacks = {play.attack.name: rank_weights(play.scores, self.decided) for play in plays}
        return Evidence(
            attacks, self.sample.is_member, matcher.weights(released), matcher.is_inside
        )

    def no_box_evidence(self, released: pd.DataFrame, matcher: Matcher) -> Evidence:
        """The evidence that `released` would give if it were all the outsider had."""
        game = replace(self, outsider=replace(self.outsider, released=released))
        plays = [game.play(attack) for attack in self.attacks if attack.access == "released"]
        return self.evidence(plays, released, matcher)
