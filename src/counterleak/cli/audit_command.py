"""The command `counterleak audit`: attack explanations and give a verdict."""

from pathlib import Path

import typer

import counterleak
from counterleak.cli import options
from counterleak.cli.output import print_note, run_and_show, user_errors
from counterleak.core.errors import InputError
from counterleak.core.files import check_writable, write_together


def audit(
    train: options.Train,
    target: options.Target = None,
    holdout: options.Holdout = None,
    features: options.Features = None,
    person: options.Person = None,
    config: options.ConfigFile = None,
    encoding: options.Encoding = None,
    model: options.ModelFile = None,
    trust_pickle: options.TrustPickle = False,
    fit: options.Fit = None,
    explainer: options.ExplainerSpec = None,
    released: options.Released = None,
    queries: options.ReleasedQueries = None,
    endpoint: options.Endpoint = None,
    max_calls: options.MaxCalls = None,
    policies: options.Policies = None,
    checks: options.Checks = None,
    attacks: options.Attacks = None,
    extraction_attacks: options.ExtractionAttacks = None,
    group: options.Group = None,
    quasi_identifiers: options.QuasiIdentifiers = "",
    exposed_rows: options.ExposedRows = None,
    max_targets: options.MaxTargets = 1_000,
    seed: options.Seed = 0,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    out: options.Out = options.DEFAULT_OUT,
) -> None:
    """Attack a model's explanations (by default, those of nice) and give a verdict.

    Exit status: 0 no leak found, 3 a leak, 4 inconclusive, 2 bad input. Limits in the config
    replace the verdict for what they cover.
    """
    with user_errors():
        if target is None and released is None:
            raise InputError("Name the column that holds the true class with --target.")
        chosen = options.model_or_stand_in(model, fit)
        if exposed_rows is not None:
            inputs = [each for each in (train, holdout, released, queries, config, model) if each]
            _check_free(exposed_rows, [*inputs, out / "report.json", out / "report.html"])
        report = run_and_show(
            lambda progress: counterleak.audit(
                chosen,
                train,
                holdout,
                target=target,
                features=features,
                person=person,
                explainer=explainer,
                released=released,
                queries=queries,
                endpoint=endpoint,
                max_calls=max_calls,
                policies=policies or (),
                checks=checks,
                extraction_attacks=extraction_attacks or (),
                attacks=attacks or (),
                group=group,
                quasi_identifiers=quasi_identifiers,
                list_exposed=exposed_rows is not None,
                max_targets=max_targets,
                config=config,
                encoding=encoding,
                seed=seed,
                jobs=jobs,
                cluster=cluster,
                trust_pickle=trust_pickle,
                progress=progress,
                notify=print_note,
            ),
            out,
        )
        if exposed_rows is not None and report.exposed_rows is not None:
            text = report.exposed_rows.to_csv(index=False, lineterminator="\n")
            write_together(exposed_rows.parent, {exposed_rows.name: text})
    raise typer.Exit(report.exit_status)


def _check_free(path: Path, taken: list[Path]) -> None:
    check_writable(path.parent)
    if path.is_dir() or path.resolve() in [each.resolve() for each in taken]:
        raise InputError(
            f"Cannot write the exposed rows to {path}: this audit needs that name; "
            "choose another for --exposed-rows."
        )
