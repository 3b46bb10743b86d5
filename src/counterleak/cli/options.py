"""Each option is defined once, for every command that takes it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEFAULT_OUT = Path("counterleak-report")

Train = Annotated[
    Path, Argument(metavar="TRAIN", help="The training rows: CSV, gzipped CSV or Parquet.")
]
Target = Annotated[str | None, Option(metavar="COL", help="The column that holds the true class.")]
Holdout = Annotated[
    Path | None,
    Option(metavar="FILE", help="Rows that the model never saw. Default: 40% of TRAIN."),
]
Features = Annotated[
    str | None,
    Option(metavar="A,B", help="The columns to use. Default: those the model reads, or all."),
]
ConfigFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="TOML with column kinds, decision rule, constraints, limits."),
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
    Option(metavar="NAME", help="Fit a stand-in: logistic, mlp (default), deep, forest, boosting."),
]
ExplainerSpec = Annotated[
    str | None,
    Option(
        metavar="SPEC",
        help="nice, dice-kdtree, dice-gradient, scfe or countergan, with any settings: "
        "dice-gradient:k=3,proximity=1.",
    ),
]
Queries = Annotated[Path, Option(metavar="FILE", help="The rows to explain: CSV or Parquet.")]
Checks = Annotated[str, Option(metavar="LIST", help="membership, extraction or both.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same report.")]
Out = Annotated[Path, Option(metavar="DIR", help="Where report.json and report.html go.")]
