"""The command `counterleak compare`: audit several explainers and recommend one."""

from typing import Annotated

import typer

import counterleak
from counterleak.cli import options
from counterleak.cli.output import progress_display, user_errors
from counterleak.core.files import check_writable

Explainers = Annotated[
    list[str] | None,
    typer.Option(
        "--explainer",
        metavar="SPEC|FILE",
        help="An explainer to compare. Repeatable. Default: one of each family.",
    ),
]


def compare(
    train: options.Train,
    target: options.Target,
    holdout: options.Holdout = None,
    features: options.Features = None,
    person: options.Person = None,
    config: options.ConfigFile = None,
    encoding: options.Encoding = None,
    model: options.ModelFile = None,
    trust_pickle: options.TrustPickle = False,
    fit: options.Fit = None,
    explainers: Explainers = None,
    policies: options.Policies = None,
    checks: options.Checks = None,
    attacks: options.Attacks = None,
    max_targets: options.MaxTargets = 1_000,
    seed: options.Seed = 0,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    out: options.Out = options.DEFAULT_OUT,
) -> None:
    """Audit several explainers alike, alone and under any policies, and recommend one.

    Exit status: 0 with a recommendation, 3 without, 2 bad input.
    """
    with user_errors():
        chosen = options.model_or_stand_in(model, fit)
        check_writable(out)
        with progress_display() as progress:
            comparison = counterleak.compare(
                chosen,
                train,
                holdout,
                target=target,
                features=features,
                person=person,
                explainers=explainers or (),
                policies=policies or (),
                checks=checks,
                attacks=attacks or (),
                max_targets=max_targets,
                config=config,
                encoding=encoding,
                seed=seed,
                jobs=jobs,
                cluster=cluster,
                trust_pickle=trust_pickle,
                progress=progress,
            )
        comparison.save(out)

    from counterleak.cli.summary import print_comparison

    print_comparison(comparison, out)
    raise typer.Exit(comparison.exit_status)
