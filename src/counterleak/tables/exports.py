"""Convert what dice-ml and Alibi return or save into frames. Neither library is imported."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError, redacted


class Export(NamedTuple):
    """Another tool's counterfactuals, and their queries if it kept them."""

    # Each counterfactual is under the position of its query.
    rows: pd.DataFrame
    # None where the tool does not keep them.
    queries: pd.DataFrame | None
    # How many queries were asked.
    asked: int
    # Whether the columns were named by their position, so that categories are likely to be codes.
    positional: bool = False


class _Answer(NamedTuple):
    names: Sequence[Hashable] | None
    query: Sequence[Any] | None
    rows: Sequence[Sequence[Any]]


def is_export(result: Any) -> bool:
    """Tell whether `result` is DiCE's or Alibi's, or a list of their results."""
    first = result[0] if isinstance(result, list | tuple) and result else result
    return _is_dice(_fields(first)) or _is_alibi(_fields(first))


def as_export(result: Any, columns: Sequence[Hashable], what: str) -> Export:
    """Convert a result object, its parsed JSON, or a list of those.

    `columns` name the values of a tool that keeps no names.
    """
    try:
        answers = [
            answer
            for each in map(_fields, result if isinstance(result, list | tuple) else [result])
            for answer in (_dice(each) if _is_dice(each) else _alibi(each))
        ]
        if not answers:
            raise InputError(f"There is no counterfactual in {what}.")
        names = list(answers[0].names or columns)
        rows = [row for each in answers for row in _aligned(each, each.rows, names, what)]
        asked = [
            row
            for each in answers
            if each.query
            for row in _aligned(each, [each.query], names, what)
        ]
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"Not all of {what} is as DiCE or Alibi writes it ({redacted(error)}); export it again."
        ) from None
    owners = np.repeat(np.arange(len(answers)), [len(each.rows) for each in answers])
    queries = pd.DataFrame(asked, columns=names) if len(asked) == len(answers) else None
    positional = answers[0].names is None
    return Export(pd.DataFrame(rows, owners, names), queries, len(answers), positional)


def _aligned(
    answer: _Answer, rows: Sequence[Sequence[Any]], names: Sequence[Hashable], what: str
) -> Sequence[Sequence[Any]]:
    """Return the rows with their values in the order of `names`."""
    if answer.names is not None:
        order = [answer.names.index(name) for name in names]
        return [[row[j] for j in order] for row in rows]
    if width := next((len(row) for row in rows if len(row) != len(names)), 0):
        raise InputError(
            f"The rows of {what} have {width:,} unnamed values, but there are {len(names):,} "
            "features; choose the features in Alibi's order, and undo any one-hot encoding."
        )
    return rows


def _fields(thing: Any) -> Mapping[str, Any]:
    return thing if isinstance(thing, Mapping) else getattr(thing, "__dict__", {})


def _is_dice(fields: Mapping[str, Any]) -> bool:
    return any(key in fields for key in ("cfs_list", "_cf_examples_list", "final_cfs_df"))


def _is_alibi(fields: Mapping[str, Any]) -> bool:
    return "meta" in fields and isinstance(fields.get("data"), Mapping) and "cf" in fields["data"]


def _dice(fields: Mapping[str, Any]) -> list[_Answer]:
    """Read a DiCE result, without its outcome column, which is the model's prediction."""
    if "_cf_examples_list" in fields:
        return [answer for each in fields["_cf_examples_list"] for answer in _dice(_fields(each))]
    if "cfs_list" in fields:
        listed, names = fields["feature_names_including_target"], fields["feature_names"]
        order = [listed.index(name) for name in names or ()]
        return [
            _Answer(
                names, [query[j] for j in order], [[row[j] for j in order] for row in rows or ()]
            )
            for [query], rows in zip(fields["test_data"], fields["cfs_list"], strict=True)
        ]
    query = fields["test_instance_df"].drop(columns=fields["data_interface"].outcome_name)
    # The sparse form is what DiCE shows and saves, where there is one.
    found = fields["final_cfs_df_sparse"]
    found = fields["final_cfs_df"] if found is None else found
    rows = [] if found is None or not len(found) else _lists(found[query.columns])
    return [_Answer(list(query.columns), _lists(query)[0], rows)]


def _alibi(fields: Mapping[str, Any]) -> list[_Answer]:
    """Read an Alibi result.

    Only CounterfactualRL keeps its queries, and only its tabular form keeps names and categories.
    """
    data, settings = fields["data"], fields["meta"].get("params", {})
    names, codes = settings.get("feature_names"), settings.get("category_map") or {}
    codes = {int(j): categories for j, categories in codes.items()}

    def spelt(part: Mapping[str, Any] | None) -> list[list[Any]]:
        rows = [] if part is None or part["X"] is None else _lists(part["X"])
        return [[codes[j][int(x)] if j in codes else x for j, x in enumerate(row)] for row in rows]

    found, queries = spelt(data["cf"]), spelt(data.get("orig"))
    if len(queries) > 1:
        return [_Answer(names, query, [row]) for query, row in zip(queries, found, strict=True)]
    return [_Answer(names, queries[0] if queries else None, found)]


def _lists(rows: Any) -> list[list[Any]]:
    return list(np.asarray(rows, dtype=object).tolist())
