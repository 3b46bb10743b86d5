"""Define the options that several commands share, each with its help text."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from counterleak.core.errors import InputError, unknown

DEFAULT_OUT = Path("counterleak-report")

Train = Annotated[
    Path, Argument(metavar="TRAIN", help="The training rows: CSV, xlsx, Parquet or JSON Lines.")
]
OptionalTrain = Annotated[
    Path | None,
    Argument(metavar="[TRAIN]", help="The training rows. A saved explainer needs none."),
]
Target = Annotated[str | None, Option(metavar="COL", help="The column that holds the true class.")]
Holdout = Annotated[
    Path | None,
    Option(metavar="FILE", help="Rows that the model never saw. Default: 40% of TRAIN."),
]
Features = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="The columns to use. Default: those that the model reads, "
        "or all but IDs, dates and free text.",
    ),
]
ConfigFile = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="A TOML file of column kinds, decision rule, constraints and limits."
    ),
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="The code page of any file that is not Unicode, such as cp1252."),
]
ModelFile = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Your model: a skops, XGBoost, LightGBM, CatBoost, ONNX or PyTorch file, a pickle, "
        "or module:attribute.",
    ),
]
TrustPickle = Annotated[
    bool,
    Option("--trust-pickle", help="Load a model that can run code: a pickle, PyTorch or a module."),
]
Fit = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Fit a stand-in: logistic, mlp (default), deep, forest, boosting or dp-mlp.",
    ),
]
ExplainerSpec = Annotated[
    str | None,
    Option(
        metavar="SPEC|FILE",
        help="recourse, private-nice, optimal, nice, dice-kdtree, dice-gradient, scfe, prototypes, "
        "countergan, countergan-noisy or countergan-dp, with any settings (recourse:k=3); "
        "or a saved one.",
    ),
]
Person = Annotated[
    str | None, Option(metavar="COL", help="The column that identifies the person of each row.")
]
PerRow = Annotated[
    bool, Option("--per-row", help="Protect single rows even though an ID repeats; see --person.")
]
Policies = Annotated[
    list[str] | None,
    Option(
        "--policy",
        metavar="SPEC",
        help="round, labels-only, laplace, budget, similar, margin or plausible, with any "
        "settings (round:decimals=2). Repeatable.",
    ),
]
Refit = Annotated[
    bool, Option("--refit", help="Fit a private explainer again, which spends its budget again.")
]
Queries = Annotated[Path, Option(metavar="FILE", help="The rows to explain, as a table.")]
Checks = Annotated[
    str | None, Option(metavar="A,B", help="The checks to run, such as membership. Default: all.")
]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same report.")]
Out = Annotated[Path, Option(metavar="DIR", help="Where report.json and report.html go.")]
Released = Annotated[
    Path | None,
    Option(metavar="FILE", help="Audit this table of counterfactuals, or DiCE's or Alibi's JSON."),
]
ReleasedQueries = Annotated[
    Path | None, Option("--queries", metavar="FILE", help="The rows that --released answers.")
]
Endpoint = Annotated[
    str | None,
    Option(metavar="URL", help="Audit your own running service. Token: $COUNTERLEAK_TOKEN."),
]
MaxCalls = Annotated[
    int | None, Option(metavar="N", help="The most rows to send to --endpoint. Default: 500,000.")
]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler. Workers get the rows."),
]
Attacks = Annotated[
    list[str] | None,
    Option("--attack", metavar="MODULE:NAME", help="Run an attack of your own too. Repeatable."),
]
Group = Annotated[str | None, Option(metavar="COL", help="Break the leak down by this column.")]
QuasiIdentifiers = Annotated[
    str,
    Option(
        metavar="A,B",
        show_default=False,
        help="Features that an outsider could know of a person, for the linkage figures.",
    ),
]
ExposedRows = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="Write the numbers of the most exposed training rows here, as CSV."
    ),
]
MaxTargets = Annotated[
    int, Option(metavar="N", help="The most members to test. Lower it for a slow explainer.")
]
Jobs = Annotated[int, Option(metavar="N", help="How many jobs run at once. Results do not change.")]
ExtractionAttacks = Annotated[
    list[str] | None,
    Option(
        "--extraction-attack",
        metavar="SPEC",
        help="adaptive, kd, direct, dual_cf or clamp. Repeatable. Default: the first three.",
    ),
]


def model_or_stand_in(model: Path | None, fit: str | None) -> Path | str | None:
    """Return the one of --model and --fit that was given."""
    from counterleak.models.builtin import LEARNERS
    from counterleak.pipeline.model_source import is_stand_in

    if model is not None and fit is not None:
        raise InputError("Give either --model or --fit, not both.")
    if fit is not None and not is_stand_in(fit):
        raise unknown("built-in model", fit, [*LEARNERS, "dp-mlp"])
    return model or fit
