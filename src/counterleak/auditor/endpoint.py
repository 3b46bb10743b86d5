"""Make the owner's running service the target of an audit."""

from dataclasses import replace

from pydantic import BaseModel, ValidationError

from counterleak.auditor.splits import split_tables
from counterleak.auditor.target import AuditTarget
from counterleak.core.errors import InputError
from counterleak.core.schema import Kind, class_name, matched
from counterleak.core.service import ServiceStopped
from counterleak.models.signature import classes_in, schema_for
from counterleak.pipeline import Pipeline
from counterleak.pipeline.training import sorted_columns
from counterleak.serving.client.service import RemoteService
from counterleak.serving.client.transport import RejectedError, TooLargeError, Transport
from counterleak.serving.codec import JsonCodec
from counterleak.tables.categories import speller
from counterleak.tables.column_types import kinds_of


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
    """Fetch the endpoint's readiness and schema. No data is sent."""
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


def remote_target(pipeline: Pipeline, transport: Transport, told: Description) -> AuditTarget:
    """Return the endpoint as something to audit, with the columns and classes it has `told`."""
    tables, config = pipeline.tables, pipeline.config
    train, rule = tables[0], config.decision
    theirs = {each.name: each.kind for each in told.features}
    tables = [replace(each, rows=matched(each.rows, theirs)) for each in tables]
    # Rows that are sent as lists keep the order of the table, or of `--features`.
    given = list(train.rows.columns)
    columns = list(theirs) or (given if config.endpoint.rows == "lists" else sorted_columns(given))
    tables = [each.spelt_like(tables[0], columns) for each in tables]
    classes = told.classes or tuple(map(class_name, rule.classes or ()))
    if not classes and train.labels is not None:
        classes = classes_in(train.labels)
    if not classes:
        raise InputError(
            "Give the true classes with --target (target=), or "
            "list the classes under [decision] in the config."
        )
    if rule.favourable is None:
        rule = rule.model_copy(update={"favourable": told.favourable})
    kinds = kinds_of(tables[0].rows, theirs | config.kinds, train.what)
    schema = schema_for(tables[0].rows, kinds, classes, rule)
    data_split = split_tables(schema, tables, pipeline.seed)
    rows = data_split.train.rows
    codec = JsonCodec(schema, rows, speller(rows))
    service = RemoteService(transport, codec, rule, rows)
    return AuditTarget(data_split, service.model, service)
