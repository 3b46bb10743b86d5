"""`counterleak explain`."""

from pathlib import Path
from typing import Annotated

import typer

from counterleak.cli import options
from counterleak.cli.terminal import print_text, progress_display, user_errors
from counterleak.core.errors import InputError, unknown
from counterleak.core.files import check_writable

OutFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A .csv, .parquet or .json file for all the answers."),
]


def explain(
    train: options.Train,
    queries: options.Queries,
    explainer: options.ExplainerSpec = None,
    target: options.Target = None,
    features: options.Features = None,
    config: options.ConfigFile = None,
    model: options.ModelFile = None,
    trust_pickle: options.TrustPickle = False,
    fit: options.Fit = None,
    seed: options.Seed = 0,
    out: OutFile = None,
) -> None:
    """Say what would change the model's decision for each query.

    Exit status: 0 if it ran, even if some queries got no counterfactual; 2 bad input.
    """
    from counterleak.api import explaining
    from counterleak.explainers.formats import writer_for
    from counterleak.models.builtin import LEARNERS

    with user_errors():
        if explainer is None:
            raise InputError(
                "Choose an --explainer: nice or dice-kdtree, which hand out real people's values "
                "from the training rows, or dice-gradient, scfe or countergan."
            )
        if model is not None and fit is not None:
            raise InputError("Give either --model or --fit, not both.")
        if fit is not None and fit not in LEARNERS:
            raise unknown("built-in model", fit, LEARNERS)
        if out is not None:
            writer_for(out)
            check_writable(out.parent)
            if out.resolve() in [each.resolve() for each in (train, queries, model) if each]:
                raise InputError(f"{out} is one of the inputs; choose another name for --out.")
        with progress_display() as progress:
            result = explaining.explain(
                model or fit,
                train,
                queries,
                explainer=explainer,
                target=target,
                features=features,
                config=config,
                seed=seed,
                trust_pickle=trust_pickle,
                progress=progress,
            )
        if out is not None:
            result.save(out)

    notes = [f"Saved to {out}." if out else "Add --out FILE to save them."]
    if model is None:
        notes.insert(0, f"These explain a stand-in {fit or 'mlp'}, not your model; see --model.")
    print_text([*repr(result).split("\n"), "", *notes])
