"""Build what is to be audited from the user's tables and model."""

from collections.abc import Hashable
from dataclasses import replace

from counterleak.api.cleaning import Spellings, check_text_columns, respell, usual_spellings
from counterleak.api.data import Table
from counterleak.api.inputs import ModelSource
from counterleak.auditor.copies import check_overlap
from counterleak.auditor.sampling import TRAINING_SHARE, check_sizes, split
from counterleak.auditor.subject import Subject
from counterleak.config import Config
from counterleak.core.errors import InputError
from counterleak.core.outsider import People
from counterleak.core.randomness import stream
from counterleak.core.schema import Schema
from counterleak.core.types import Progress
from counterleak.explainers import Explainer
from counterleak.models.builtin import fit_builtin
from counterleak.models.signature import check_class_count, classes_in, label_positions, schema_for


def with_given_model(
    source: ModelSource, explainer: Explainer, tables: list[Table], config: Config
) -> Subject:
    """`tables` holds the training table and the holdout."""
    check_sizes(*(len(table.rows) for table in tables))
    model, spellings = source.bind(tables[0], config)
    train, holdout = _tidied(tables, list(model.schema.columns), spellings)
    people = _people(model.schema, train), _people(model.schema, holdout)
    check_overlap(model.schema, *people)
    return Subject(model, explainer, *people)


def with_stand_in(
    name: str,
    explainer: Explainer,
    tables: list[Table],
    config: Config,
    seed: int,
    progress: Progress,
) -> Subject:
    """`tables` holds the training table and, if there is one, the holdout."""
    # Sorted, so that the order of a file's columns changes nothing.
    tables = _tidied(tables, sorted(tables[0].rows.columns, key=str), {})
    first = tables[0]
    if first.labels is None:
        raise InputError("Fitting a stand-in model needs labels; give a target column or y_train.")
    check_text_columns(first.rows, config.kinds, first.what)
    schema = schema_for(first.rows, config.kinds, classes_in(first.labels), config.decision)
    people = [_people(schema, table) for table in tables]
    if people[1:]:
        train, holdout = people
        check_overlap(schema, train, holdout)
    else:
        train, holdout = split(people[0], TRAINING_SHARE, stream(seed, "split"))
    assert train.labels is not None
    if len(set(train.labels)) < 2:
        raise InputError("Only one class is left in the training rows; the others are too rare.")
    progress(f"Fitting a stand-in {name} on {len(train):,} rows")
    rng = stream(seed, "model")
    model = fit_builtin(name, schema, train.rows, train.labels, config.decision, rng)
    return Subject(model, explainer, train, holdout)


def _tidied(tables: list[Table], columns: list[Hashable], known: Spellings) -> list[Table]:
    tables = [table.only(columns) for table in tables]
    train = tables[0]
    check_sizes(len(train.rows), len(tables[1].rows) if tables[1:] else None)
    if train.labels is not None:
        check_class_count(len(classes_in(train.labels)))
    spellings = {**usual_spellings(train.rows), **known}
    return [replace(table, rows=respell(table.rows, spellings)) for table in tables]


def _people(schema: Schema, table: Table) -> People:
    rows = schema.select(table.rows, table.what)
    if table.labels is None:
        return People(rows, None)
    return People(rows, label_positions(table.labels, schema.classes, table.what))
