"""Describe `:predict` and `:explain` in OpenAPI. Only the schema is used, so no row is revealed."""

from typing import Any

from counterleak.core.schema import Schema

MAX_INSTANCES = 10_000
MAX_BYTES = 16 * 2**20

_ERRORS = {
    400: "The body is not JSON of this shape.",
    401: "The API key is missing or unknown.",
    403: "There are no keys, and the request is not addressed to loopback.",
    413: f"Over {MAX_INSTANCES:,} instances or {MAX_BYTES // 2**20} MiB.",
    429: "The key's call budget would be exceeded.",
    500: "The model or the explainer failed on these instances.",
}
_CELL = {"type": ["string", "boolean", "number", "null"]}
_ID = {"type": ["string", "number"], "description": "An ID, which the reply repeats."}


def operation(schema: Schema, verb: str) -> dict[str, Any]:
    """Return the OpenAPI operation of the verb "explain" or "predict"."""
    names, text = [str(name) for name in schema.columns], {"type": "string"}
    cells = [
        _CELL if is_category else {"type": ["number", "null"]} for is_category in schema.categorical
    ]
    row = _object(dict(zip(names, cells, strict=True)))
    ordered = {"type": "array", "prefixItems": cells, "items": False, "minItems": len(cells)}
    instances = _array({"oneOf": [row, ordered]}) | {"minItems": 1, "maxItems": MAX_INSTANCES}
    probabilities = _object({name: {"type": "number"} for name in schema.classes})
    prediction = {
        "class": {"enum": [*schema.classes, None]},
        "probabilities": probabilities | {"type": ["object", "null"]},
    }
    answer = {"predictions": _entries(prediction)}
    if verb == "explain":
        found = _array(_object({"instance": row, "changed": _array(text), **prediction}))
        reason = {"type": ["string", "null"]}
        ranked = _array(_object({"feature": text, "value": _CELL}))
        answer["explanations"] = _entries(
            {"counterfactuals": found, "reason": reason, "principal_reasons": ranked}
        )
    answer |= {f"{part}_sha256": {"type": ["string", "null"]} for part in ("model", "explainer")}
    errors = {
        str(status): {"description": why, **_json_content({"error": text})}
        for status, why in _ERRORS.items()
    }
    return {
        "summary": verb.capitalize(),
        "operationId": f"{verb}_v1_models_model_{verb}_post",
        "requestBody": {"required": True, **_json_content({"instances": instances}, id=_ID)},
        "responses": {
            "200": {"description": "One entry per instance.", **_json_content(answer, id=_ID)},
            **errors,
        },
        "security": [{"key": []}],
    }


def _json_content(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": _object(required, **optional)}}}


def _object(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _entries(required: dict[str, Any]) -> dict[str, Any]:
    """Describe a list with one entry per instance, which also has that instance's IDs."""
    return _array(_object(required) | {"additionalProperties": _ID})


def _array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}
