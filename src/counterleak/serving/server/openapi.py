"""Describe the API in OpenAPI. Only the schema is used, so the description reveals no row."""

from typing import Any

from counterleak.core.schema import Schema

MAX_INSTANCES = 10_000
MAX_BYTES = 16 * 2**20

_ERRORS = {
    400: "The body is not JSON of this shape.",
    401: "The API key is missing or unknown.",
    413: f"Over {MAX_INSTANCES:,} instances or {MAX_BYTES // 2**20} MiB.",
    429: "The key's call budget would be exceeded.",
}


def operation(schema: Schema, explains: bool) -> dict[str, Any]:
    """Return the OpenAPI operation for `:explain` if `explains`, and otherwise for `:predict`."""
    names, text = [str(name) for name in schema.columns], {"type": "string"}
    cells = [
        {"type": ["string", "boolean", "number", "null"] if is_category else ["number", "null"]}
        for is_category in schema.categorical
    ]
    row = _object(dict(zip(names, cells, strict=True)))
    ordered = {"type": "array", "prefixItems": cells, "items": False, "minItems": len(cells)}
    instances = _array({"oneOf": [row, ordered]}) | {"minItems": 1, "maxItems": MAX_INSTANCES}
    probabilities = _object({name: {"type": "number"} for name in schema.classes})
    prediction = {
        "class": {"enum": [*schema.classes, None]},
        "probabilities": probabilities | {"type": ["object", "null"]},
    }
    answer = {"predictions": _array(_object(prediction))}
    if explains:
        found = _array(_object({"instance": row, "changed": _array(text), **prediction}))
        reason = {"type": ["string", "null"]}
        answer["explanations"] = _array(_object({"counterfactuals": found, "reason": reason}))
    errors = {
        str(status): {"description": why, **_json({"error": text})}
        for status, why in _ERRORS.items()
    }
    return {
        "requestBody": {"required": True, **_json({"instances": instances})},
        "responses": {"200": {"description": "One entry per instance.", **_json(answer)}, **errors},
        "security": [{"key": []}],
    }


def _json(properties: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": _object(properties)}}}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}
