"""How messages are written in a recording: JSON, under schemas plain enough for Foxglove."""

import base64
import json
import re
from typing import Any

from drivewatch.messages import Frame, Message, Stream

Schema = dict[str, Any]

_STREAM = re.compile(rb'\{"version":1,"vehicle":"([^"]*)","camera":"([^"]*)"')
_INTEGER = {"type": "integer"}
_IMAGE_FIELDS = {
    "timestamp": {"type": "object", "properties": {"sec": _INTEGER, "nsec": _INTEGER}},
    "frame_id": {"type": "string"},
    "format": {"type": "string"},
    "data": {"type": "string", "contentEncoding": "base64"},
}


def schema_of(model: type[Message]) -> tuple[str, Schema]:
    """Returns the name and the JSON schema under which a model's messages are recorded."""
    full = model.model_json_schema(mode="serialization")
    schema = _flatten(full, full.get("$defs", {}))
    if model is not Frame:
        return f"drivewatch.{model.__name__}", schema
    del schema["properties"]["jpeg"]
    schema["properties"] |= _IMAGE_FIELDS
    return "foxglove.CompressedImage", schema


def _flatten(schema: Schema, definitions: Schema) -> Schema:
    """Returns the schema with one plain type for every field.

    Viewers reject `$ref`, `anyOf` and null. Null values are left out of the messages instead.
    """
    if "$ref" in schema:
        return _flatten(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        (option,) = (option for option in schema["anyOf"] if option.get("type") != "null")
        return _flatten(option, definitions)
    flat = {"type": schema["type"]}
    if schema["type"] == "object":
        flat["properties"] = {key: _flatten(part, definitions) for key, part in schema.get("properties", {}).items()}
    for key in ("items", "additionalProperties"):
        if key in schema:
            flat[key] = _flatten(schema[key], definitions)
    return flat


def nanoseconds(message: Message) -> int:
    """Returns a message's simulation time in nanoseconds, or 0 if that is negative."""
    return max(0, round(message.time * 1e9))


def to_json(message: Message) -> bytes:
    """Serializes a message for a recording. A frame takes the form of a `foxglove.CompressedImage`."""
    fields = message.model_dump(exclude_none=True)
    if isinstance(message, Frame):
        sec, nsec = divmod(nanoseconds(message), 10**9)
        data = base64.b64encode(fields.pop("jpeg")).decode()
        fields |= {"timestamp": {"sec": sec, "nsec": nsec}, "frame_id": message.camera, "format": "jpeg", "data": data}
    return json.dumps(fields, separators=(",", ":")).encode()


def from_json(model: type[Message], data: bytes) -> Message:
    """Parses what `to_json` wrote."""
    fields = json.loads(data)
    if model is Frame:
        fields["jpeg"] = base64.b64decode(fields["data"])
    return model.model_validate(fields)


def stream_of(data: bytes) -> Stream:
    """Returns the stream of a recorded message, without parsing its image. An older recording names none."""
    found = _STREAM.match(data)
    return Stream(*(name.decode(errors="replace") for name in found.groups())) if found else Stream()
