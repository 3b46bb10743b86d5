"""Make the owner's running service the subject of an audit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from pydantic import BaseModel, ValidationError

from counterleak.api.cleaning import respell, usual_spellings
from counterleak.api.cohorts import populate, tidied
from counterleak.api.data import Table
from counterleak.api.recognising import kinds_of
from counterleak.api.training import in_order
from counterleak.auditor.subject import Subject
from counterleak.config import Config
from counterleak.core.errors import InputError
from counterleak.core.schema import Kind, class_name, matched
from counterleak.core.service import ServiceStopped
from counterleak.models.signature import classes_in, schema_for
from counterleak.serving.remote.service import RemoteService
from counterleak.serving.remote.transport import RejectedError, TooLargeError, Transport
from counterleak.serving.wire import Wire


class _Feature(BaseModel):
    name: str
    kind: Kind


class Description(BaseModel):
    """KServe says only whether it is ready. `counterleak serve` adds its schema."""

    ready: bool = True
    features: tuple[_Feature, ...] = ()
    classes: tuple[str, ...] = ()
    favourable: str | None = None


def describe(transport: Transport) -> Description:
    """Sends no row."""
    if not transport.settings.is_kserve:
        return Description()
    try:
        found = Description.model_validate(transport.send("", None, 0))
    except ServiceStopped as error:
        raise InputError(f"The service at {transport.address} {error}.") from None
    except (RejectedError, TooLargeError, ValidationError):
        raise InputError(
            f"The service at {transport.address} does not speak KServe V1; "
            "describe its API under [endpoint] in the config."
        ) from None
    if not found.ready:
        raise InputError(f"The service at {transport.address} is not ready.")
    return found


def remote_subject(
    transport: Transport, told: Description, tables: Sequence[Table], config: Config, seed: int
) -> Subject:
    """`tables` holds the training table and the holdout."""
    train, rule = tables[0], config.decision
    theirs = {each.name: each.kind for each in told.features}
    tables = [replace(each, rows=matched(each.rows, theirs)) for each in tables]
    # Rows that are sent as lists keep the order of the table, or of `--features`.
    given = list(train.rows.columns)
    columns = list(theirs) or (given if config.endpoint.rows == "lists" else in_order(given))
    tables = tidied(tables, columns, {})
    classes = told.classes or tuple(map(class_name, rule.classes or ()))
    if not classes and train.labels is not None:
        classes = classes_in(train.labels)
    if not classes:
        raise InputError(
            "Give the true classes, or list the classes under [decision] in the config."
        )
    if rule.favourable is None:
        rule = rule.model_copy(update={"favourable": told.favourable})
    kinds = kinds_of(tables[0].rows, theirs | config.kinds, train.what)
    schema = schema_for(tables[0].rows, kinds, classes, rule)
    population = populate(schema, tables, seed)
    rows = population.train.rows
    wire = Wire(schema, rows, partial(respell, spellings=usual_spellings(rows)))
    service = RemoteService(transport, wire, rule, rows)
    return Subject(service.model, service, population, _no_shadow)


def _no_shadow(*arguments: Any) -> NoReturn:
    raise InputError("Nothing is fitted for an endpoint.")
