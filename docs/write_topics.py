"""Prints topics.md from the message models. `make docs` runs it."""

from typing import Any

from pydantic import BaseModel

from drivewatch.messages import MODELS, Assessment, CheckedBox, Evidence, Message, MissedBox, StandingAlarm
from drivewatch.topics import is_public

REPEATED = "on change, and each second"
SENT = {
    "ood.verdict": "for each judged frame",
    "alarm.ood": REPEATED,
    "steering.verdict": "for each judged frame of the main camera",
    "alarm.steering": REPEATED,
    "objects.verdict": "at `objects.rate_hz`",
    "alarm.objects": REPEATED,
    "alarm.health": REPEATED,
    "camera.frame": "every frame",
    "sim.truth": "before every frame of a simulator",
    "control.steering": "for each frame that can be steered",
    "control.command": "with each steering value, and when the mode changes",
    "control.release": "by `drivewatch release`",
    "service.heartbeat": "five times a second, from each service",
}
INTRODUCTION = """\
# Topics and messages

This page is generated from the message models by `make docs`.

Subscribe to the gateway, `tcp://127.0.0.1:5556` by default, with a ZMQ SUB socket. A message has two parts: the topic,
and a msgpack map. Subscriptions are prefixes, so `alarm.` gives every alarm. The gateway relays the public topics one
way. The others stay on the inner bus, and appear in recordings.

Alarm topics repeat each second, so treat more than 1.5 s of silence as `unavailable`. ZMQ queues what you have not
read, so empty the queue after slow work, as the README's example does. Later releases may add topics and fields;
ignore those that you do not know. Times are in seconds unless the name says otherwise.
"""


def type_of(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return " or ".join(map(type_of, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if inner := schema.get("items") or schema.get("additionalProperties"):
        return f"{'list' if 'items' in schema else 'map'} of {type_of(inner)}"
    return "bytes" if schema.get("format") == "binary" else str(schema["type"])


def fields(model: type[BaseModel], without: type[BaseModel] | None = None) -> str:
    rows = [
        f"| `{name}` | {type_of(schema)} | {schema.get('description', '')} |"
        for name, schema in model.model_json_schema(mode="serialization")["properties"].items()
        if without is None or name not in without.model_fields | without.model_computed_fields
    ]
    return "\n".join(["| Field | Type | Meaning |", "|---|---|---|", *rows, ""])


def page() -> str:
    assert SENT.keys() == MODELS.keys()
    rows = [f"| `{topic}` | {'yes' if is_public(topic) else 'no'} | {when} |" for topic, when in SENT.items()]
    parts = [INTRODUCTION, "\n".join(["| Topic | Public | Sent |", "|---|---|---|", *rows, ""])]
    parts += ["## In every message\n", fields(Message)]
    parts += ["## In every monitor's verdict and alarm\n", fields(Assessment, without=Message)]
    for topic in SENT:
        shared = Assessment if issubclass(MODELS[topic], Assessment) else Message
        parts += [f"## {topic}\n", fields(MODELS[topic], without=shared)]
    for model in (Evidence, StandingAlarm, CheckedBox, MissedBox):
        parts += [f"## {model.__name__}\n", fields(model)]
    return "\n".join([*parts, "A Box has `label`, `left`, `top`, `right` and `bottom`, in the frame's pixels."])


if __name__ == "__main__":
    print(page())
