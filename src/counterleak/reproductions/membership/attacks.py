"""Table 4, the individual attacks and the ROC curves, with a no-leak control for each attack."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from counterleak.attacks.membership import ATTACKS, Attack, nobox
from counterleak.attacks.membership.shadows import fit_shadows
from counterleak.auditor.membership.game import Game
from counterleak.core.types import Bools, Floats
from counterleak.reproductions.membership.trial import SAMPLINGS, Method, Trial, untouched
from counterleak.reproductions.units import Sheet, Task
from counterleak.stats.roc import Roc

RAW = "ensemble_raw"
_BUILT_IN = {attack.name: attack for attack in ATTACKS}
_WITH_CALLS = ("dist_lrt", "pairs", "probe")
_DRAWN = (RAW, "dist_lrt", "probe")
_FALSE_ALARMS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1)
# The exponential of a larger number overflows.
_LARGEST_LOG = 700

Scores = Mapping[str, Floats]


def no_box(task: Task[Method]) -> pd.DataFrame:
    trial, sheet = Trial(task), Sheet(task, explainer=task.settings.name)
    for sampling in SAMPLINGS:
        game = trial.game(sampling, trial.release)
        control = replace(game, release=untouched(trial.release))
        _record(sheet, sampling, game, no_box_scores(game), no_box_scores(control))
    return sheet.to_frame()


def with_calls(task: Task[Method]) -> pd.DataFrame:
    return play(task, [_BUILT_IN[name] for name in _WITH_CALLS], _WITH_CALLS)


def play(task: Task[Method], attacks: Sequence[Attack], names: Sequence[str]) -> pd.DataFrame:
    """Run the attacks and their controls, and record the scores listed in `names`.

    Releasing the unchanged queries is no control for an attack that reads changes or makes calls.
    Such an attack instead faces a service that was fitted on the queries, none of which is a
    target.
    """
    trial, sheet = Trial(task), Sheet(task, explainer=task.settings.name)
    accesses = {attack.access for attack in attacks}
    real = trial.service(trial.train) if "query" in accesses else None
    strangers, controls = None, {"released": untouched(trial.release)}
    if accesses != {"released"}:
        strangers = trial.service(trial.explained)
        theirs = trial.paired(strangers.explain(trial.queries).counterfactuals)
        controls |= {"pairs": theirs, "query": theirs}

    for sampling in SAMPLINGS:
        game = replace(trial.game(sampling, trial.release), service=real, model=real)
        if any(attack.shadows for attack in attacks):
            targets, rng = game.sample.targets.anonymous, game.rng("shadows")
            game = replace(
                game, shadows=fit_shadows(trial.service, targets, game.reference, rng, 1)
            )
        control = replace(game, service=strangers, model=strangers)
        for attack in attacks:
            sides = game, replace(control, release=controls[attack.access])
            found, by_chance = (
                {each.name: each.scores for each in side.play([attack]) if each.name in names}
                for side in sides
            )
            _record(sheet, sampling, game, found, by_chance)
    return sheet.to_frame()


def no_box_scores(game: Game) -> Scores:
    """Return Synth-MIA's mean of raw scores, followed by the 21 scores and our ensembles."""
    scores = {each.name: each.scores for each in game.play([_BUILT_IN["no-box"]])}
    # A mean of raw scores depends on their scales, and Synth-MIA has other ones for these.
    raw = {name: scores[name] for name in nobox.SINGLES}
    raw |= {name: special.expit(each) for name, each in raw.items() if name.startswith("dpi")}
    raw["domias"] = np.exp(np.minimum(raw["domias"], _LARGEST_LOG))
    return {RAW: np.mean(list(raw.values()), axis=0), **scores}


def figures(scores: Floats, is_member: Bools) -> dict[str, float]:
    roc = Roc(scores, is_member)
    return {
        "auc": roc.auc().value,
        "tpr_at_1pct_fpr": float(roc.tpr(0.01)),
        "tpr_at_10pct_fpr": float(roc.tpr(0.1)),
        "pr_auc": roc.pr_auc().value,
    }


def _record(sheet: Sheet, sampling: str, game: Game, found: Scores, by_chance: Scores) -> None:
    is_member = game.sample.is_member
    for name, scores in found.items():
        table = "individual" if name in nobox.SINGLES else "table4"
        labels: dict[str, Any] = {"attack": name, "sampling": sampling}
        real, control = figures(scores, is_member), figures(by_chance[name], is_member)
        real["auc_over_control"] = real["auc"] - control["auc"]
        sheet.add(table, real, release="real", **labels)
        sheet.add(table, control, release="no-leak", **labels)
        if name in _DRAWN:
            roc = Roc(scores, is_member)
            for fpr in _FALSE_ALARMS:
                sheet.add("roc", {"tpr": float(roc.tpr(fpr))}, fpr=fpr, **labels)
