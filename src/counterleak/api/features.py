"""Choose the features among the training table's columns, and account for all the others."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace

from counterleak.api.cleaning import usual_spellings
from counterleak.api.data import BY_CONFIG, Table
from counterleak.api.inputs import ModelSource
from counterleak.api.recognising import EMPTY, recognise
from counterleak.config import Config
from counterleak.core.errors import InputError, listed
from counterleak.core.schema import bare_name, class_name
from counterleak.core.tables.layout import UNNAMED

UNREAD = "not read by the model"


def with_features(
    train: Table, asked: Sequence[str] | None, source: ModelSource, config: Config
) -> Table:
    """`train` with only the columns that may be features. A given model may need fewer still."""
    names = list(dict.fromkeys(train.rows.columns))
    rows, recorded = train.only(names).rows, set(map(bare_name, source.recorded_columns))
    chosen = names if asked is None else list(dict.fromkeys(map(train.find, asked)))
    left_out: dict[Hashable, str] = {name: "not chosen" for name in names if name not in chosen}
    undeclared = [name for name in chosen if str(name) not in config.kinds]
    # A person counts once, however many rows they have.
    once = rows if train.persons is None else rows[train.first_rows]
    suspects = {name: found for name in undeclared if (found := recognise(name, once[name]))}
    # A column with no name is a saved index or a spreadsheet's margin.
    unnamed = [name for name in undeclared if str(name).startswith(UNNAMED)]
    for name in chosen if asked is None else ():
        if str(name) in config.ignored:
            left_out[name] = BY_CONFIG
        elif name in unnamed and bare_name(name) not in recorded:
            left_out[name] = "no name"
    rest = [name for name in chosen if name not in left_out and name not in suspects]
    # A model reads what it was fitted on. One without names can only be held to their number.
    judged = []
    by_width = suspects and not recorded and source.width == len(rest)
    if asked is None and (source.stand_in or by_width):
        judged = [name for name in undeclared if name not in left_out]
        left_out = suspects | left_out
    if not (kept := [name for name in chosen if name not in left_out]) and left_out:
        raise InputError(f"No column of {train.what} is left as a feature; name some as features.")
    return replace(
        train.only(kept),
        left_out=left_out,
        suspects=suspects,
        judged=rows[judged],
    )


def account(
    train: Table,
    source: ModelSource,
    features: Collection[Hashable],
    otherwise: str = UNREAD,
    merges: bool = True,
) -> tuple[dict[str, str], tuple[str, ...]]:
    """The reason for each column that is not among the `features`, and notes on those that are."""
    unused = {name: otherwise for name in train.rows.columns if name not in features}
    notes = [
        f"Column {str(name)!r} looks like {found}, but is used as a feature."
        for name, found in train.suspects.items()
        if name in features and found != EMPTY
    ]
    learnt = source.text_columns
    merged = [
        name
        for name, usual in usual_spellings(train.only(features).rows).items()
        if {plain for plain, form in usual.items() if plain != class_name(form)}
        - set(map(class_name, learnt.get(name, ())))
    ]
    if merged and merges:
        notes.append(f"Different spellings of a category were read as one in {listed(merged)}.")
    reasons = {str(name): why for name, why in (*train.left_out.items(), *unused.items())}
    return reasons, tuple(notes)


def column_notes(left_out: Mapping[str, str], notes: Sequence[str]) -> list[str]:
    """The same account in sentences."""
    groups: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        groups.setdefault(reason, []).append(name)
    parts = "; ".join(f"{listed(names)} ({reason})" for reason, names in groups.items())
    return [f"Left out: {parts}.", *notes] if parts else list(notes)
