"""The OpenAPI description of a served model.

It is built as plain data, since a column's name may be anything and a pydantic field's may not.
Of the training data it has only the columns' names, kinds and units, and the classes.
"""

from typing import Any

from danetune.bundles.ranges import quantile_name
from danetune.serving.rows import MAX_CELL
from danetune.serving.service import Service
from danetune.tables.schema import CLOCKS, Column, ReadAs
from danetune.tables.target import Target

Json = dict[str, Any]

JSON = "application/json"
# By how a column is read: the JSON types of its cells besides null, and what they hold.
_CELLS: dict[ReadAs, tuple[list[str], str]] = {
    "number": (["number", "string"], "A number"),
    "exposure": (["number", "string"], "The exposure: a number, not negative"),
    "boolean": (["boolean", "number", "string"], "True or false"),
    "date": (["string"], "A date or a time stamp, preferably in ISO 8601"),
    "category": (["string", "number", "boolean"], "A category"),
    "text": (["string"], "Text"),
}
_CLASS_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}
_STRING = {"type": "string"}


def describe(service: Service) -> Json:
    manifest, options = service.scorer.manifest, service.options
    refusals = {
        "400": "The body is not JSON.",
        "408": "The body did not arrive in time.",
        "413": f"Over {options.max_request_size:,} bytes or {options.max_request_rows:,} rows.",
        "415": f"The body is not uncompressed {JSON}.",
        "422": "The request, a row or a cell cannot be used.",
    }
    predict = {
        "operationId": "predict",
        "summary": "Predict for each row, in order",
        "requestBody": {"required": True, "content": {JSON: {"schema": _ref("Request")}}},
        "responses": {"200": _response("The predictions.", _ref("Response"))}
        | {status: _response(cause, _ref("Error")) for status, cause in refusals.items()},
    }
    health = {
        "operationId": "health",
        "summary": "Say which model is served",
        "responses": {"200": _response("The server is ready.", _ref("Health"))},
    }
    metrics = {
        "operationId": "metrics",
        "summary": "Give the metrics, for Prometheus",
        "responses": {"200": _response("The sums over all workers.", _STRING, "text/plain")},
    }
    rows = _array(_ref("Row")) | {"minItems": 1, "maxItems": options.max_request_rows}
    model = _object(
        sha256=_STRING,
        target=_STRING,
        task=_STRING,
        families=_array(_STRING),
        threshold={"type": ["number", "null"]},
    )
    schemas = {
        "Request": _object(rows=rows) | {"additionalProperties": False},
        "Row": {
            "type": "object",
            "description": "null is a missing value. Other keys are ignored.",
            "properties": {column.name: _cell(column) for column in manifest.features.columns},
            "required": service.scorer.needed,
        },
        "Response": _object(predictions=_array(_ref("Prediction")), notices=_array(_STRING)),
        "Prediction": _prediction(manifest.target),
        "Error": _object(
            detail=_STRING,
            row={"type": ["integer", "null"], "description": "An index into `rows`, from 0."},
            column={"type": ["string", "null"]},
        ),
        "Health": _object(status=_STRING, model=model),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": f"danetune: {manifest.target.name}", "version": service.sha256[:12]},
        "paths": {
            "/predict": {"post": predict},
            "/health": {"get": health},
            "/metrics": {"get": metrics},
        },
        "components": {"schemas": schemas},
    }


def _cell(column: Column) -> Json:
    types, description = _CELLS[column.read_as]
    if column.unit in CLOCKS:
        description += f" of seconds, or a string as {column.unit}"
    elif column.unit == "%":
        description += ": 0.12, or the string 12%"
    elif column.unit:
        description += f", in {column.unit}"
    cell: Json = {
        "type": types if column.exposure else [*types, "null"],
        "description": f"{description}.",
        "x-kind": column.read_as,
    }
    return cell if column.text else cell | {"maxLength": MAX_CELL}


def _prediction(target: Target) -> Json:
    if target.classes:
        chosen = {"type": _CLASS_TYPES[type(target.classes[0])], "enum": list(target.classes)}
        chance = {"type": "number", "minimum": 0, "maximum": 1}
        return _object(prediction=chosen, **{f"p_{label}": chance for label in target.labels})
    names = ["prediction", *map(quantile_name, target.objective.quantiles)]
    return _object(**{name: {"type": ["number", "null"]} for name in names})


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}


def _ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _response(description: str, schema: Json, media_type: str = JSON) -> Json:
    return {"description": description, "content": {media_type: {"schema": schema}}}
