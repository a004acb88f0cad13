"""The messages of ROS bags and of MCAP files, whatever their storage and encoding."""

import base64
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

from mcap.reader import NonSeekingReader, SeekingReader
from mcap.records import Channel, Schema
from mcap_protobuf.decoder import DecoderFactory
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from drivewatch.drives.paths import files_in
from drivewatch.errors import UserError


class Topic(NamedTuple):
    kind: str
    """The last part of its type's name, such as `CompressedImage`."""
    messages: int


class Logged(NamedTuple):
    """A message, with its topic and the time at which it was recorded."""

    topic: str
    time: float
    message: Any


class BagFile(Protocol):
    def topics(self) -> dict[str, Topic]: ...

    def messages(self, topics: Collection[str]) -> Iterator[Logged]: ...


def _kind(type_name: str) -> str:
    return type_name.replace(".", "/").rpartition("/")[2]


@contextmanager
def _reading(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except (UserError, PermissionError):
        raise
    except Exception as error:  # the parsers of several storages and encodings have no common base
        cause = str(error)[:200] or type(error).__name__
        raise UserError(f"{path} is a bag that is cut short or damaged ({cause}); try `{remedy}`") from error


def unlisted_parts(path: Path) -> list[str]:
    """Returns the files in a ROS 2 bag's folder that are not read, since its metadata does not name them."""
    if not path.is_dir():
        return []
    metadata = (path / "metadata.yaml").read_text(encoding="utf-8", errors="replace")
    return [file.name for file in files_in(path, {".db3", ".mcap"}) if file.name not in metadata]


class RosBag:
    """A ROS 1 bag, a ROS 2 bag's folder, or one SQLite file of a ROS 2 bag."""

    def __init__(self, path: Path, is_ros1: bool) -> None:
        self.path, self.is_ros1 = path, is_ros1

    @contextmanager
    def _open(self) -> Iterator[AnyReader]:
        with _reading(self.path, "rosbag reindex" if self.is_ros1 else "ros2 bag reindex"), ExitStack() as stack:
            path, suffix = self.path, ".bag" if self.is_ros1 else ".db3"
            if path.is_file() and path.suffix != suffix:  # the library tells the kind by the name
                path = Path(stack.enter_context(TemporaryDirectory())) / f"drive{suffix}"
                path.symlink_to(self.path.absolute())
            # Older ROS 2 bags hold no definitions of their types.
            standard = None if self.is_ros1 else get_typestore(Stores.ROS2_HUMBLE)
            yield stack.enter_context(AnyReader([path], default_typestore=standard))

    def topics(self) -> dict[str, Topic]:
        with self._open() as reader:
            return {
                name: Topic(_kind(topic.msgtype), topic.msgcount)
                for name, topic in reader.topics.items()
                if topic.msgtype in reader.typestore.types
            }

    def messages(self, topics: Collection[str]) -> Iterator[Logged]:
        with self._open() as reader:
            for connection, time_ns, data in reader.messages([c for c in reader.connections if c.topic in topics]):
                yield Logged(connection.topic, time_ns / 1e9, reader.deserialize(data, connection.msgtype))


def _from_json(data: bytes) -> Any:
    message = json.loads(data, object_hook=lambda fields: SimpleNamespace(**fields))
    if isinstance(getattr(message, "data", None), str):
        message.data = base64.b64decode(message.data)
    return message


class McapBag:
    """An MCAP file of ROS 1, ROS 2, JSON or Protobuf messages."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def topics(self) -> dict[str, Topic]:
        with _reading(self.path, "mcap recover"), self.path.open("rb") as file:
            summary = SeekingReader(file).get_summary()
            if summary and summary.statistics and summary.statistics.channel_message_counts:
                schemas, channels = summary.schemas, summary.channels
                counted = [
                    (channels[key].topic, schemas[channels[key].schema_id].name, count)
                    for key, count in summary.statistics.channel_message_counts.items()
                    if channels[key].schema_id in schemas
                ]
            else:
                file.seek(0)
                every = NonSeekingReader(file).iter_messages(log_time_order=False)
                counts = Counter((channel.topic, schema.name) for schema, channel, _ in every if schema)
                counted = [(topic, name, count) for (topic, name), count in counts.items()]
        topics: dict[str, Topic] = {}
        for topic, name, count in counted:  # a topic may have a channel for each publisher
            topics[topic] = Topic(_kind(name), count + (topics[topic].messages if topic in topics else 0))
        return topics

    def messages(self, topics: Collection[str]) -> Iterator[Logged]:
        decoders: dict[int, Callable[[bytes], Any]] = {}
        with _reading(self.path, "mcap recover"), self.path.open("rb") as file:
            summary = SeekingReader(file).get_summary()
            file.seek(0)
            # Without an index, sorting by time would take the whole file into memory.
            indexed = bool(summary and summary.chunk_indexes)
            reader = (SeekingReader if indexed else NonSeekingReader)(file, validate_crcs=True)
            for schema, channel, record in reader.iter_messages(topics, log_time_order=indexed):
                if schema:
                    if channel.id not in decoders:
                        decoders[channel.id] = self._decoder(schema, channel)
                    yield Logged(channel.topic, record.log_time / 1e9, decoders[channel.id](record.data))

    def _decoder(self, schema: Schema, channel: Channel) -> Callable[[bytes], Any]:
        encoding = channel.message_encoding
        if encoding == "json":
            return _from_json
        if encoding in ("cdr", "ros1"):
            package, _, name = schema.name.replace("/msg/", "/").partition("/")
            kind = f"{package}/msg/{name}"
            if schema.encoding in ("ros1msg", "ros2msg") and schema.data:
                store = get_typestore(Stores.EMPTY)
                store.register(get_types_from_msg(schema.data.decode(), kind))
            else:
                store = get_typestore(Stores.ROS2_HUMBLE)
            return partial(store.deserialize_cdr if encoding == "cdr" else store.deserialize_ros1, typename=kind)
        if decoder := DecoderFactory().decoder_for(encoding, schema):
            return decoder
        raise UserError(f"{self.path}: {channel.topic} is in {encoding}; convert it to JSON, Protobuf or a ROS bag")
