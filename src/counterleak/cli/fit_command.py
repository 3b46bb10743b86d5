"""The command `counterleak fit`: fit and save a private explainer."""

from pathlib import Path
from typing import Annotated

import typer

import counterleak
from counterleak.cli import options
from counterleak.cli.output import print_text, progress_display, user_errors

Save = Annotated[Path, typer.Option(metavar="FILE", help="Where the explainer goes, as JSON.")]
From = Annotated[
    Path | None,
    typer.Option(
        "--from",
        metavar="FILE",
        help="Give this saved explainer another --explainer or --config, and spend nothing.",
    ),
]


def fit(
    save: Save,
    train: options.OptionalTrain = None,
    from_file: From = None,
    target: options.Target = None,
    features: options.Features = None,
    person: options.Person = None,
    per_row: options.PerRow = False,
    config: options.ConfigFile = None,
    encoding: options.Encoding = None,
    model: options.ModelFile = None,
    trust_pickle: options.TrustPickle = False,
    fit: options.Fit = None,
    explainer: options.ExplainerSpec = None,
    refit: options.Refit = False,
    seed: options.Seed = 0,
) -> None:
    """Spend the privacy budget once on a private explainer, by default recourse, and save it.

    Give that file to --explainer from then on. Another method, threshold or constraint costs
    nothing more: fit to the same file again, or use --from. Exit status: 0, or 2 for bad input.
    """
    notes: list[str] = []
    with user_errors(), progress_display() as progress:
        counterleak.fit(
            options.model_or_stand_in(model, fit),
            train,
            save=save,
            explainer=explainer,
            from_file=from_file,
            target=target,
            features=features,
            person=person,
            per_row=per_row,
            config=config,
            encoding=encoding,
            refit=refit,
            seed=seed,
            trust_pickle=trust_pickle,
            progress=progress,
            notify=notes.append,
        )
    print_text(notes)
