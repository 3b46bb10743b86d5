"""The API's description. It is built from the schema alone, so it says nothing of any row."""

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
    """What OpenAPI says of `:predict` or `:explain`."""
    names, text = [str(name) for name in schema.columns], {"type": "string"}
    cells = [
        {"type": ["string", "boolean", "number", "null"] if is_category else ["number", "null"]}
        for is_category in schema.categorical
    ]
    row = _object(dict(zip(names, cells, strict=True)))
    ordered = {"type": "array", "prefixItems": cells, "items": False, "minItems": len(cells)}
    instances = _array({"oneOf": [row, ordered]}) | {"minItems": 1, "maxItems": MAX_INSTANCES}
    shares = _object({name: {"type": "number"} for name in schema.classes})
    told = {
        "class": {"enum": [*schema.classes, None]},
        "probabilities": shares | {"type": ["object", "null"]},
    }
    answer = {"predictions": _array(_object(told))}
    if explains:
        found = _array(_object({"instance": row, "changed": _array(text), **told}))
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
