"""`counterleak audit`."""

import typer

import counterleak
from counterleak.cli import options
from counterleak.cli.terminal import run_and_show, user_errors
from counterleak.core.errors import InputError, unknown


def audit(
    train: options.Train,
    target: options.Target,
    holdout: options.Holdout = None,
    features: options.Features = None,
    config: options.ConfigFile = None,
    model: options.ModelFile = None,
    trust_pickle: options.TrustPickle = False,
    fit: options.Fit = None,
    explainer: options.ExplainerSpec = "nice",
    checks: options.Checks = "membership,extraction",
    seed: options.Seed = 0,
    out: options.Out = options.DEFAULT_OUT,
) -> None:
    """Attack a model's explanations and give a verdict.

    Exit status: 0 no leak found, 3 a leak, 4 inconclusive, 2 bad input. Limits in the config
    replace the verdict for what they cover.
    """
    from counterleak.models.builtin import LEARNERS

    with user_errors():
        if model is not None and fit is not None:
            raise InputError("Give either --model or --fit, not both.")
        if fit is not None and fit not in LEARNERS:
            raise unknown("built-in model", fit, LEARNERS)
        report = run_and_show(
            lambda progress: counterleak.audit(
                model or fit,
                train,
                holdout,
                target=target,
                features=features,
                explainer=explainer,
                checks=checks,
                config=config,
                seed=seed,
                trust_pickle=trust_pickle,
                progress=progress,
            ),
            out,
        )
    raise typer.Exit(report.exit_status)
