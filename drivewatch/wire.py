"""Messages on a socket, where each has two parts: its topic, and a msgpack map."""

from collections.abc import Sequence

import msgpack

from drivewatch.messages import Message, model_of

MAX_MESSAGE_BYTES = 16 * 2**20


def pack(message: Message) -> list[bytes]:
    """Serializes a message."""
    return [message.topic.encode(), msgpack.packb(message.model_dump())]


def unpack(parts: Sequence[bytes]) -> Message:
    """Parses a message. Raises ValueError for anything but a valid one on its own topic."""
    name, payload = parts
    model = model_of(topic := name.decode())
    if model is None:
        raise ValueError(f"unknown topic {topic!r}")
    # The limits stop a small payload of nested arrays from unfolding into a large one.
    message = model.model_validate(msgpack.unpackb(payload, max_array_len=4096, max_map_len=256), strict=True)
    if message.topic != topic:
        raise ValueError(f"a message of {message.topic} came on {topic}")
    return message
