"""The function `counterleak.init`, which writes a first config for a table."""

import json
import os
import re
from pathlib import Path

import pandas as pd
from pandas.api import types

from counterleak.core.errors import InputError
from counterleak.core.files import write_together
from counterleak.core.schema import infer_kinds
from counterleak.models.signature import check_class_count, classes_in
from counterleak.pipeline import Pipeline
from counterleak.tables.column_types import kinds_of, number_fault
from counterleak.tables.readers.layout import UNNAMED
from counterleak.tables.table import Data, TableSource

# Whole numbers with no more different values than this may be codes for categories.
_FEW = 30

_START = """\
# Settings for counterleak: correct what is wrong, and give this file to --config.
format = 1

# A column's kind is "numeric", "integer" or "categorical". To use one that is left out, replace
# its "feature = false" with a kind.
#
# Nothing here is marked as public. A private fit gains from facts that anyone may know, such as
# the options on a form. Add them under the column, and never take them from the data:
#   bounds = [0, 100]
#   categories = ["owner", "tenant"]
#
# A notice names a column and writes its numbers as you say here:
#   label = "monthly income"
#   unit = "$"
"""
_END = """\
[decision]
# Explain only the rows outside the class that people want:
# favourable = "CLASS"
# Decide a class when its probability reaches a threshold:
# class = "CLASS"
# threshold = 0.5

[constraints]
# What no counterfactual may change, or may only raise:
# frozen = ["COLUMN"]
# increase_only = ["COLUMN"]
# The most features to change, and the largest change as a share of the person's own value:
# max_changes = 4
# max_relative = { COLUMN = 0.2 }
# How hard a change is: the price of one unit of a number, or of another category. The defaults
# are 1 / range and 1:
# costs = { COLUMN = 5 }
# Special values, such as -9 for "no record", to which no counterfactual may move:
# codes = { COLUMN = [-9, -8] }

[limits]
# A steady gate for CI, in place of the verdict:
# max_auc = 0.60
# min_validity = 0.95
"""


def init(
    X_train: TableSource,
    *,
    target: str | None = None,
    person: str | None = None,
    encoding: str | None = None,
    save: str | os.PathLike[str] | None = None,
) -> str:
    """Write a commented config with the kind of each column. It holds no value of any row.

    Parameters
    ----------
    X_train : DataFrame, array-like or path
        The rows that the model was trained on. A file may be CSV, xlsx, Parquet or JSON Lines.
    target : str, optional
        The column of `X_train` that holds the true classes.
    person : str, optional
        The column that identifies the person of each row, which is no feature.
    encoding : str, optional
        The code page of any file that is not Unicode, such as "cp1252".
    save : path, optional
        The TOML file to write, which must not exist yet.

    Returns
    -------
    str
        The text of the config.

    Raises
    ------
    InputError
        If the input cannot be used. The message names the cause.

    Examples
    --------
    >>> import counterleak
    >>> import tomllib
    >>> text = counterleak.init({"rate": [0.5, 1.25, 2.0], "job": ["nurse", "clerk", "nurse"]})
    >>> tomllib.loads(text)["columns"]
    {'rate': {'kind': 'numeric'}, 'job': {'kind': 'categorical'}}
    """
    path = None if save is None else Path(save)
    if path is not None and os.path.lexists(path):
        raise InputError(
            f"{path} exists already, and may hold your corrections; choose a new name."
        )
    train = Pipeline(
        None, Data(X_train, target=target, person=person, encoding=encoding), None
    ).train
    if train.labels is not None:
        check_class_count(len(classes_in(train.labels)))
    sections = [_START]
    for name in train.columns:
        if name in train.rows.columns:
            sections.append(f"[columns.{_key(name)}]\n{_kind(train.rows[name])}\n")
        elif name in train.left_out and not str(name).startswith(UNNAMED):
            sections.append(f"[columns.{_key(name)}]\nfeature = false  # {train.left_out[name]}\n")
    text = "\n".join([*sections, _END])
    if path is not None:
        write_together(path.parent, {path.name: text})
    return text


def _kind(column: pd.Series) -> str:
    """Return the line that gives a column's kind.

    An uncertain kind stays a comment, since a declared one overrules the checks and the model.
    """
    if types.infer_dtype(column) == "string" and (fault := number_fault(column)):
        return f'# This looks numeric, but {fault}. Mend that, or else:\n# kind = "categorical"'
    rows = column.to_frame()
    [kind] = infer_kinds(rows, kinds_of(rows, {}, "the training data"))
    if kind == "integer" and column.nunique() <= _FEW:
        return '# kind = "integer"  # assumed; write "categorical" if these numbers are codes'
    return f'kind = "{kind}"'


def _key(name: object) -> str:
    """Write a column name as a TOML key."""
    text = str(name)
    if re.fullmatch(r"[A-Za-z0-9_-]+", text):
        return text
    # TOML's strings are JSON's, except that the delete character needs an escape too.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
