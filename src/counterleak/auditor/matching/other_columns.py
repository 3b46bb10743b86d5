"""Match the columns of an answer that are not features against every column of the training file.

An answer may come with a neighbour's ID, date or name, under any heading or inside a sentence. Each
pair of columns that share values gives two weights for each person: for holding a rare one of those
values, and for holding the value that came with an answer which lies near them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from counterleak.auditor.matching.rows import Matches, best_of, in_few_steps
from counterleak.auditor.matching.values import ColumnValues
from counterleak.core.schema import class_name
from counterleak.core.types import Floats, Ints
from counterleak.stats.coincidence import Excess, beyond_chances
from counterleak.stats.controls import CONTROL_LEVEL
from counterleak.tables.categories import unpadded

_WORD = re.compile(r"\w+(?:[-.@/:']\w+)*")
_MIDNIGHT = re.compile(r"[ t]00:00:00(\.0+)?z?$")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LONGEST_PHRASE = 3
_MOST_WORDS = 200
# Where the two sides hold different ranges of a column, hits must span this share of the members'.
_LEAST_SPAN = 0.6
_LEAST_HITS = 5
# A key may follow the features, as an ID follows time, and is then near more often than by chance.
_NEIGHBOUR_MARGIN = 20


@dataclass(frozen=True, eq=False, repr=False)
class ColumnMatches:
    """What the other columns of some answers share with the columns of the training file."""

    # For each column of `weights`: the answers' column, and the training file's.
    pairs: list[tuple[str, str]]
    # One line per person.
    weights: Floats
    excess: Excess


def match_other_columns(
    given: pd.DataFrame,
    queries: pd.DataFrame | None,
    known: pd.DataFrame,
    row_numbers: Ints,
    matches: Matches,
) -> ColumnMatches:
    """Match `given`, which has a row for each answer, against `known`, one for each matcher's row.

    `queries` has every column of each answer's query. A value that the query has does not count.
    `row_numbers` are the positions of the `known` rows in their files.
    """
    matcher, pairs, weights, tests = matches.matcher, [], [], []
    is_member = matcher.is_member[matcher.persons]
    mentions = {str(name): _mentions(cells, queries) for name, cells in given.items()}
    mentions["(its keys)"] = _mentions(_keys_of_objects(given), queries)
    mentions = {name: each for name, each in mentions.items() if len(each)}
    numbers = {name: _numbers(each) for name, each in mentions.items()}
    counting = {str(name) for name, cells in given.items() if _counts_rows(cells)}
    for known_name, cells in known.items() if mentions else ():
        keys = _keys(cells)
        is_number = keys.dtype.kind == "f"
        column = ColumnValues(keys, matcher.persons, matcher.is_member, is_number)
        for name, values in (numbers if is_number else mentions).items():
            codes = pd.Series(column.find(values.to_numpy()), values.index)
            if not len(hits := codes[codes >= 0]):
                continue
            pair, distinct = (name, str(known_name)), np.asarray(values.unique())
            is_split = _is_split_by(keys, is_member)
            if name in counting or (
                is_split and not _covers_members(keys[is_member], distinct, column.find(distinct))
            ):
                if is_number and column.holders.mean() < 2 and known_name not in matcher.columns:
                    tests.append(_names_neighbours(values, keys, matches)._replace(columns=pair))
                continue
            if not is_split and 2 * hits.index.nunique() >= values.index.nunique():
                pairs.append(pair)
                weights.append(_nearby_holders(column, hits, matches))
            pairs.append(pair)
            weights.append(column.weights(hits.to_numpy()))
            tests.append(column.excess(distinct)._replace(columns=pair))
    for (name, values), first in product(numbers.items(), (0, 1)):
        found = _names_neighbours(values, row_numbers + float(first), matches)
        tests += [found._replace(columns=(name, "row number"))] if found.people else []
    stacked = np.column_stack([np.empty((len(matcher.is_member), 0)), *weights])
    return ColumnMatches(pairs, in_few_steps(stacked), best_of(tests))


def _key(cell: Any) -> str:
    """Return one spelling for a number, a date or a text, however a file has it."""
    text = _MIDNIGHT.sub("", " ".join(class_name(cell).casefold().split()))
    return unpadded(text)


def _keys(cells: pd.Series) -> np.ndarray:
    """Return a known column as floats if they can hold it exactly, and else as text."""
    codes, distinct = pd.factorize(cells)
    if cells.dtype.kind in "iuf" and not (np.abs(distinct.to_numpy(float)) > 2**53).any():
        return np.asarray(cells.to_numpy(float, na_value=np.nan) + 0.0)
    texts = pd.Series([*map(_key, distinct), None], dtype=object)
    if texts[:-1].str.fullmatch(r"\d{1,15}").all():
        return np.asarray(texts.to_numpy(float, na_value=np.nan)[codes])
    return np.asarray(texts.to_numpy()[codes])


def _numbers(texts: pd.Series) -> pd.Series:
    # Python's own parser gives the nearest float, and pandas' quicker one may not.
    return texts[pd.to_numeric(texts, errors="coerce").notna()].map(float).astype(float)


def _mentions(cells: pd.Series, queries: pd.DataFrame | None) -> pd.Series:
    """Return each cell and each short phrase in it, under the position of its answer."""
    cells = cells.reset_index(drop=True).dropna()
    mentions = cells.map(lambda cell: list(_phrases(cell))).explode().dropna()
    if queries is not None:
        for _, own in queries.items():
            codes, distinct = pd.factorize(own)
            theirs = np.array([*map(_key, distinct), None], object)[codes[mentions.index]]
            mentions = mentions[mentions.to_numpy() != theirs]
    return mentions.astype(object)


def _keys_of_objects(given: pd.DataFrame) -> pd.Series:
    """Return, for each answer, the parts of the names of the columns that few others fill.

    An endpoint's `{"neighbours": {"C123": 0.2}}` arrives as the column `neighbours.C123`.
    """
    is_filled = given.notna().to_numpy()
    rows, columns = np.nonzero(is_filled & (is_filled.mean(axis=0) < 0.5))
    parts = pd.Series([str(name).split(".")[1:] for name in given.columns], dtype=object)
    keys = parts.iloc[columns].set_axis(rows).explode().dropna().groupby(level=0).agg(list)
    return keys.reindex(range(len(given))).astype(object)


def _phrases(cell: Any) -> Iterator[str]:
    if isinstance(cell, np.ndarray | list | tuple | set):
        for each in cell:
            yield from _phrases(each)
        return
    yield (whole := _key(cell))
    words = _WORD.findall(whole)[:_MOST_WORDS] if isinstance(cell, str | dict) else []
    for length in range(1, min(_LONGEST_PHRASE, len(words)) + 1):
        for start in range(len(words) - length + 1):
            if (phrase := _key(" ".join(words[start : start + length]))) != whole:
                yield phrase


def _counts_rows(cells: pd.Series) -> bool:
    """Return whether a column only numbers the answers or their queries, from about 1."""
    cells = cells.dropna()
    if cells.dtype.kind not in "iuf" or not len(cells) or (cells % 1 != 0).any():
        return False
    count, least, most = cells.nunique(), cells.min(), cells.max()
    in_order = cells.is_monotonic_increasing and 0 <= least <= 20 and most <= 20 * count
    return bool(in_order or (least in (0, 1) and most - least < count))


def _is_split_by(keys: np.ndarray, is_member: np.ndarray) -> bool:
    """Return whether the two sides differ in a column, as serial IDs and dates often do."""
    ranks = pd.factorize(keys, sort=True)[0]
    ours, theirs = ranks[is_member], ranks[~is_member]
    return bool(np.ptp(ranks) and stats.mannwhitneyu(ours, theirs).pvalue <= CONTROL_LEVEL)


def _covers_members(members: np.ndarray, values: np.ndarray, codes: Ints) -> bool:
    """Return whether the values look drawn from the members', and do not merely fall among them.

    Any score from 300 to 850 names members if they are numbered from 1 and the holdout follows.
    """
    if (is_hit := codes >= 0).sum() < _LEAST_HITS:
        return False
    hits = np.sort(values[is_hit])
    if isinstance(hits[0], str) and not _DATE.match(hits[0]):
        return True
    held = np.sort(members[~pd.isna(members)])
    low, high = np.searchsorted(held, hits[[0, -1]]) / max(len(held), 1)
    # Amounts start near 0 too, but some of them would fall outside the members' range.
    could_be_amounts = not isinstance(hits[0], str) and hits[0] < hits[-1] / 2
    return bool(high - low >= _LEAST_SPAN and is_hit.mean() >= (0.98 if could_be_amounts else 0.3))


def _names_neighbours(values: pd.Series, keys: Floats, matches: Matches) -> Excess:
    """Test whether numbers that could be anything are the keys of members near their answers."""
    matcher = matches.matcher
    is_member = matcher.is_member[matcher.persons]
    holders = pd.DataFrame({"key": keys[is_member], "group": matcher.groups[is_member]})
    named = pd.DataFrame({"key": values, "answer": values.index}).merge(
        holders.drop_duplicates("key")
    )
    nearest = np.full(
        (values.index.to_numpy().max(initial=0) + 1, matches.hits.nearest.shape[1]), -1
    )
    within = matches.searched < len(nearest)
    nearest[matches.searched[within]] = matches.hits.nearest[within]
    is_near = (nearest[named.answer.to_numpy(int)] == named.group.to_numpy()[:, None]).any(axis=1)
    chance = min(_NEIGHBOUR_MARGIN * nearest.shape[1] / (matcher.groups.max() + 1), 1)
    by_member = pd.Series(is_near).groupby(named.key).agg(["any", "size"])
    return beyond_chances(
        by_member["any"].to_numpy(bool), 1 - (1 - chance) ** by_member["size"].to_numpy()
    )


def _nearby_holders(column: ColumnValues, hits: pd.Series, matches: Matches) -> Floats:
    """Return each person's weight for lying near an answer that came with their value."""
    matcher, count = matches.matcher, len(column.holders)
    near = pd.DataFrame(matches.hits.nearest, matches.searched).reindex(hits.index).dropna()
    codes = hits[hits.index.isin(near.index)].to_numpy()
    wanted: Ints = near.to_numpy(int) * count + codes[:, None]
    rows = np.flatnonzero(np.isin(matcher.groups * count + column.codes, wanted))
    weights = np.zeros(len(matcher.is_member))
    weights[matcher.persons[rows]] = column.surprisal(column.holders[column.codes[rows]])
    return weights
