"""A message on a socket is two parts: its topic, and a msgpack map."""

from collections.abc import Sequence

import msgpack

from drivewatch.messages import Message
from drivewatch.topics import TOPIC_OF, TOPICS

MAX_MESSAGE_BYTES = 16 * 2**20


def pack(message: Message) -> list[bytes]:
    return [TOPIC_OF[type(message)].encode(), msgpack.packb(message.model_dump())]


def unpack(parts: Sequence[bytes]) -> Message:
    """Raises ValueError for anything but a valid message on a known topic."""
    name, payload = parts
    topic = TOPICS.get(name.decode())
    if topic is None:
        raise ValueError(f"unknown topic {name!r}")
    # The limits stop a small payload of nested arrays from unfolding into a large one.
    return topic.model.model_validate(msgpack.unpackb(payload, max_array_len=4096, max_map_len=256), strict=True)
