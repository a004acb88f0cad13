"""Recordings are MCAP files with one channel per topic."""

import json
import math
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader
from mcap.writer import Writer
from zstandard import ZstdError

from drivewatch.errors import UserError
from drivewatch.messages import Message, Stream, model_of
from drivewatch.recording_schema import from_json, nanoseconds, schema_of, stream_of, to_json
from drivewatch.topics import FRAME

FORMAT_VERSION = 1
INDEX_SHARE, SCHEMA_BYTES = 0.02, 30_000
"""The room to leave under the size limit for what closing the file adds."""
_METADATA = "drivewatch"
_DAMAGED_FILE_ERRORS = (McapError, ZstdError, struct.error, ValueError, KeyError, TypeError, OverflowError, MemoryError)
"""MemoryError is among them because a damaged length inside a record makes the reader ask for that much memory."""


class ForeignMcap(UserError):
    """An MCAP file is another program's, and so no recording."""


class RecordingWriter:
    """Writes a recording to a new file. It never overwrites an existing one."""

    def __init__(self, path: Path, source: str, max_bytes: float = math.inf, excerpt: bool = False) -> None:
        """An `excerpt` begins in the middle of a run on purpose."""
        self.room_bytes = max_bytes * (1 - INDEX_SHARE) - SCHEMA_BYTES
        path.parent.mkdir(parents=True, exist_ok=True)
        self.file = path.open("xb")
        self.writer = Writer(self.file)
        self.writer.start(library="drivewatch")
        metadata = {"format_version": str(FORMAT_VERSION), "source": source}
        self.writer.add_metadata(_METADATA, metadata | ({"excerpt": "true"} if excerpt else {}))
        self.channels: dict[str, int] = {}
        self.flush()

    def write(self, message: Message) -> bool:
        """Writes a message.

        Returns False, and writes nothing, if the finished file could then exceed its size limit.
        """
        topic, data = message.topic, to_json(message)
        if self.file.tell() + self.unflushed_bytes + len(data) > self.room_bytes:
            return False
        self.unflushed_bytes += len(data)
        if topic not in self.channels:
            name, schema = schema_of(type(message))
            schema_id = self.writer.register_schema(name, "jsonschema", json.dumps(schema).encode())
            self.channels[topic] = self.writer.register_channel(topic, "json", schema_id)
        stamp = nanoseconds(message)
        self.writer.add_message(self.channels[topic], stamp, data, stamp, message.seq % 2**32)
        return True

    def flush(self) -> None:
        """Writes buffered messages to the file, where they can be read even if this process is killed."""
        self.writer.flush()
        self.unflushed_bytes = 0

    def close(self) -> None:
        with self.file:
            self.writer.finish()


class Recording:
    """Reads a recording.

    It reads in file order and without the index, so a file that was never closed gives all that it holds.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cut_short = False
        with path.open("rb") as file:
            try:
                first = list(islice(StreamReader(file).records, 2))[-1]
                if not (isinstance(first, records.Metadata) and first.name == _METADATA):
                    raise ForeignMcap(f"{path} is an MCAP file, but drivewatch did not record it")
                version, self.source = int(first.metadata["format_version"]), first.metadata["source"]
                self.is_excerpt = "excerpt" in first.metadata
            except _DAMAGED_FILE_ERRORS as error:
                raise UserError(f"{path} is not a readable MCAP file") from error
        if version > FORMAT_VERSION:
            raise UserError(f"{path} has recording format {version}; it needs a newer drivewatch")

    def messages(self, topics: Collection[str] | None = None) -> Iterator[Message]:
        """Yields the messages of these topics, or else of all that this release knows."""
        for topic, data in self.payloads(topics):
            model = model_of(topic)
            assert model
            try:
                yield from_json(model, data)
            except _DAMAGED_FILE_ERRORS as error:
                raise UserError(f"{self.path} holds an invalid {topic} message") from error

    @cached_property
    def frame_counts(self) -> Counter[Stream]:
        """How many frames each stream has, in the order of their first frames."""
        return Counter(stream_of(data) for _, data in self.payloads([FRAME]))

    def payloads(self, topics: Collection[str] | None) -> Iterator[tuple[str, bytes]]:
        """Yields each message's topic and its unparsed JSON."""
        wanted: dict[int, str] = {}
        with self.path.open("rb") as file:
            try:
                for record in StreamReader(file, validate_crcs=True, record_size_limit=2**26).records:
                    if isinstance(record, records.Channel) and model_of(record.topic):
                        if topics is None or record.topic in topics:
                            wanted[record.id] = record.topic
                    elif isinstance(record, records.Message) and record.channel_id in wanted:
                        yield wanted[record.channel_id], record.data
            except _DAMAGED_FILE_ERRORS as error:
                if file.read(1):
                    raise UserError(f"{self.path} is damaged before byte {file.tell()}") from error
                self.cut_short = True
