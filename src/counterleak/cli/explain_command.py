"""The command `counterleak explain`: answer a table of queries."""

from pathlib import Path
from typing import Annotated

import typer

import counterleak
from counterleak.cli import options
from counterleak.cli.output import print_note, print_text, progress_display, user_errors
from counterleak.core.errors import InputError
from counterleak.core.files import check_writable

OutFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A .csv, .xlsx, .parquet or .json file for all the answers."),
]
NoticesFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A .txt, .html, .csv, .xlsx, .parquet or .json file for a notice in plain language "
        "to each rejected person.",
    ),
]
TemplateFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Your own Jinja template for --notices."),
]


def explain(
    queries: options.Queries,
    train: options.OptionalTrain = None,
    explainer: options.ExplainerSpec = None,
    target: options.Target = None,
    features: options.Features = None,
    person: options.Person = None,
    per_row: options.PerRow = False,
    config: options.ConfigFile = None,
    encoding: options.Encoding = None,
    model: options.ModelFile = None,
    trust_pickle: options.TrustPickle = False,
    fit: options.Fit = None,
    policies: options.Policies = None,
    refit: options.Refit = False,
    seed: options.Seed = 0,
    out: OutFile = None,
    notices: NoticesFile = None,
    template: TemplateFile = None,
) -> None:
    """Say what would change the decision for each query, by default with recourse.

    Exit status: 0 if it ran, even if some queries got no counterfactual; 2 bad input.
    """
    from counterleak.explainers.formats import writer_for
    from counterleak.explainers.notices.rendering import check_notice_file

    with user_errors():
        chosen = options.model_or_stand_in(model, fit)
        if out is not None:
            writer_for(out)
        if notices is not None:
            check_notice_file(notices, template)
        elif template is not None:
            raise InputError("--template applies only with --notices FILE.")
        inputs = (train, queries, model, explainer, template)
        for option, path in (("--out", out), ("--notices", notices)):
            if path is not None:
                check_writable(path.parent)
                if path.resolve() in [Path(each).resolve() for each in inputs if each]:
                    raise InputError(
                        f"{path} is one of the inputs; choose another name for {option}."
                    )
        if out and notices and out.resolve() == notices.resolve():
            raise InputError("--out and --notices name the same file; choose two names.")
        with progress_display() as progress:
            result = counterleak.explain(
                chosen,
                train,
                queries,
                explainer=explainer,
                target=target,
                features=features,
                person=person,
                per_row=per_row,
                policies=policies or (),
                refit=refit,
                notify=print_note,
                config=config,
                encoding=encoding,
                seed=seed,
                trust_pickle=trust_pickle,
                progress=progress,
            )
        if out is not None:
            result.save(out)
        if notices is not None:
            result.save_notices(notices, template)

    notes = [f"Saved to {out}." if out else "Add --out FILE to save them."]
    if notices is not None:
        notes.append(f"Saved the notices to {notices}.")
        if result.favourable is None:
            notes.append("Everyone got one, because the config's [decision] names no favourable.")
    if model is None:
        stand_in = fit or ("mlp" if train else "saved with the explainer")
        notes.insert(0, f"These explain the stand-in {stand_in}, not your model; see --model.")
    print_text([*repr(result).split("\n"), "", *notes])
