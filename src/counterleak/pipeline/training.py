"""Load the training table, with its columns named as the model and the config name them."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from counterleak.config import Config
from counterleak.core.errors import InputError, listed
from counterleak.core.schema import bare_name, class_name, match_names, matched
from counterleak.pipeline.arguments import names_in
from counterleak.pipeline.model_source import ModelSource
from counterleak.tables.categories import usual_spellings
from counterleak.tables.column_types import EMPTY, recognise
from counterleak.tables.readers import TextColumns
from counterleak.tables.readers.layout import UNNAMED
from counterleak.tables.table import BY_CONFIG, Data, Table, load_table

UNREAD = "not read by the model"


def load_training(source: ModelSource, data: Data, config: Config) -> Table:
    """Read the training table, and keep only the columns that may be features."""
    target, features, person, what = data.target, data.features, data.person, "the training data"
    text = {**config.text_categories, **source.text_columns}
    named = [name for name, kind in config.kinds.items() if kind == "categorical"]
    train = load_table(
        data.X_train, data.y_train, target, what, text, None, data.encoding, named, person
    )
    if not len(train.rows):
        raise InputError(f"There are no rows in {train.what}.")
    train = _renamed(train, source, config, target)
    asked = None if features is None else names_in(features)
    for name, role in ((target, "target"), (person, "person column")):
        others = [each for each in asked or () if each == name or each not in train.columns]
        if name is not None and match_names(others, [name]):
            raise InputError(f"The {role} {name!r} cannot also be a feature.")
    return with_features(train.with_person_and_group(person, data.group), asked, source, config)


def _renamed(train: Table, source: ModelSource, config: Config, target: str | None) -> Table:
    """Spell the column names as the model does, or else as the config does."""
    recorded, bare = source.recorded_columns, set(map(bare_name, train.columns))
    # A model file that replaced a name's punctuation goes by the table's name instead.
    respelt = [name for name in recorded if not (source.is_adapted and bare_name(name) in bare)]
    rows = matched(train.rows, respelt)
    # A frame's columns may be numbers, which the config has as text.
    by_text = {str(name): name for name in rows.columns}
    declared = [by_text.get(name, name) for name in config.columns]
    rows = matched(rows, [*match_names(rows.columns, recorded), *declared])
    for name in declared:
        if name not in rows.columns and not match_names([name], [target] if target else []):
            raise train.no_column(name)
    return replace(train, rows=rows, columns=tuple(rows.columns))


def text_columns_of(source: ModelSource, train: Table) -> TextColumns:
    """Return the columns that any other table of the same run must be read as text in."""
    learnt, found = source.text_columns, train.text_columns
    return {
        name: {*found.get(name, ()), *learnt.get(name, ())}
        for name in (*found, *match_names(train.columns, learnt))
    }


def sorted_columns(columns: Iterable[Hashable]) -> list[Hashable]:
    """Sort names, so that neither the order of a file's columns nor their case changes a result."""
    return sorted(columns, key=lambda name: (str(name).casefold(), str(name)))


def with_features(
    train: Table, asked: Sequence[str] | None, source: ModelSource, config: Config
) -> Table:
    """Keep only the columns that may be features. A given model may need fewer still."""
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
    # A given model keeps the columns that it was fitted on. If it has no names for them, IDs and
    # dates are left out only if that gives the number of columns that it expects.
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
    """Return why each column outside `features` is left out, and notes on the `features`."""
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
    """Write what `account` returns as sentences."""
    groups: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        groups.setdefault(reason, []).append(name)
    parts = "; ".join(f"{listed(names)} ({reason})" for reason, names in groups.items())
    return [f"Left out: {parts}.", *notes] if parts else list(notes)
