"""ROS 1 and ROS 2 bags, and Foxglove's messages, as their own libraries write them."""

import base64
import json
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import Writer
from mcap_protobuf.writer import Writer as ProtobufWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from drivewatch.drives import drive_paths, open_drive
from drivewatch.errors import UserError
from drivewatch.images import encode
from support import SHARED, cli, decoded, observe, shades

FRONT, BACK = "/carla/ego/rgb_front/image", "/carla/ego/rgb_back/image/compressed"
OTHER_SPEEDS = ("/carla/ego/cmd_speed", "/carla/bus/speed", "/carla/ego/rgb_front/shutter_speed")
STORAGES = ["ros1", "sqlite", "mcap"]
BLUE = [np.ascontiguousarray(image * np.uint8([1, 0, 0])) for image in shades(6)]


def write_bag(folder, storage, images=BLUE, topics=(FRONT, BACK), stamp_ns=lambda n: 10**9 + n * 10**8):
    """The front camera is raw RGB, and the others are compressed and black. Messages are logged at 20 Hz."""
    store, path = get_typestore(Stores.ROS1_NOETIC if storage == "ros1" else Stores.ROS2_HUMBLE), folder / "drive"
    if storage == "ros1":
        writer, serialise = rosbag1.Writer(path := folder / "drive.bag"), store.serialize_ros1
    else:
        plugin = rosbag2.StoragePlugin.MCAP if storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer, serialise = rosbag2.Writer(path, version=9, storage_plugin=plugin), store.serialize_cdr

    def made(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    with writer:
        connections = {}
        for number, image in enumerate(images):
            stamp = made("builtin_interfaces/Time", *divmod(stamp_ns(number), 10**9))
            header = made("std_msgs/Header", *([number] if storage == "ros1" else []), stamp, "")
            height, width = image.shape[:2]
            raw = made("sensor_msgs/Image", header, height, width, "rgb8", 0, 3 * width, image[..., ::-1].ravel())
            black = made("sensor_msgs/CompressedImage", header, "jpeg", np.frombuffer(encode(image * 0), np.uint8))
            messages = {"/carla/ego/speedometer": made("std_msgs/Float32", number)}
            messages |= {name: made("std_msgs/Float32", 99) for name in OTHER_SPEEDS}
            messages |= {topic: raw if topic == FRONT else black for topic in topics}
            for place, (topic, message) in enumerate(messages.items()):
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=store)
                writer.write(connections[topic], 10**10 + number * 5 * 10**7 + place, serialise(message, kind))
    return path


def blues(drive):
    return [round(sample.image[..., 0].mean() / 10) for sample in drive.samples()]


@pytest.mark.parametrize("storage", STORAGES)
def test_a_bag_gives_one_camera_on_its_stamps_with_the_vehicles_speed(tmp_path, storage):
    path = write_bag(tmp_path, storage)
    assert drive_paths([tmp_path]) == [path]
    for named in (path, *path.glob("drive*")):
        drive = open_drive(named)
        assert blues(drive) == list(range(6)) and drive.count() == 6 and BACK in drive.notes[0]
        assert [(each.header.time, each.header.speed_mps) for each in drive.samples()] == [
            (n / 10, n) for n in range(6)
        ]
    for camera in (BACK, BACK[1:], "rgb_back"):
        drive = open_drive(path, camera=camera)
        assert blues(drive) == [0] * 6 and not drive.notes


def test_cameras_are_named_unless_one_is_obvious_and_a_compressed_twin_is_no_other(tmp_path):
    path = write_bag(tmp_path / "a", "sqlite", topics=("/cam0/image", "/cam1/image"))
    with pytest.raises(UserError, match="/cam0/image, /cam1/image; choose one with --camera"):
        open_drive(path)
    drive = open_drive(write_bag(tmp_path / "b", "sqlite", topics=(FRONT, f"{FRONT}/compressed", "/depth/image")))
    assert blues(drive) == list(range(6)) and not drive.notes
    with pytest.raises(UserError, match=r"no messages of the types.*speedometer \(Float32\)"):
        open_drive(write_bag(tmp_path / "c", "sqlite", topics=()))


@pytest.mark.parametrize("stamp_ns", [lambda _: 0, lambda _: 5, lambda n: n and 10**15 + n * 5 * 10**7])
def test_the_recorders_time_stands_in_for_stamps_that_do_not_move(tmp_path, stamp_ns):
    drive = open_drive(write_bag(tmp_path, "ros1", stamp_ns=stamp_ns))
    assert [each.header.time for each in drive.samples()] == pytest.approx(np.arange(6) / 20)


def test_no_part_of_a_split_bag_is_left_out_in_silence(tmp_path):
    ros1, ros2 = write_bag(tmp_path, "ros1"), write_bag(tmp_path, "sqlite", topics=[FRONT])
    (tmp_path / "drive_1.bag.active").write_bytes(ros1.read_bytes()[:5000])
    (ros2 / "later.db3").write_bytes(b"")
    assert len(drive_paths([tmp_path])) == 3
    assert blues(drive := open_drive(ros2)) and drive.notes == ["its metadata.yaml leaves out later.db3"]


def protobuf_class(name, fields):
    pool, file = (
        descriptor_pool.DescriptorPool(),
        descriptor_pb2.FileDescriptorProto(name="a.proto", package="foxglove"),
    )
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    file.dependency.append(timestamp_pb2.DESCRIPTOR.name)
    message = file.message_type.add(name=name)
    message.field.add(name="timestamp", number=1, type=11, label=1, type_name=".google.protobuf.Timestamp")
    for number, (field, value) in enumerate(fields.items(), 2):
        message.field.add(name=field, number=number, label=1, type={str: 9, bytes: 12, int: 7}[type(value)])
    return message_factory.GetMessageClass(pool.Add(file).message_types_by_name[name])


@pytest.mark.parametrize("kind", ["CompressedImage", "RawImage"])
@pytest.mark.parametrize("form", ["json", "json without an index", "protobuf"])
def test_foxgloves_images_are_read(tmp_path, kind, form):
    def fields(image):
        raw = {"width": 64, "height": 32, "encoding": "bgr8", "step": 192, "data": image.tobytes()}
        return raw if kind == "RawImage" else {"format": "jpeg", "data": encode(image)}

    with (tmp_path / "a.mcap").open("wb") as file:
        if form == "protobuf":
            writer, model = ProtobufWriter(file), protobuf_class(kind, fields(BLUE[0]))
            for n, image in enumerate(BLUE):
                writer.write_message("/cam", model(timestamp={"seconds": 1, "nanos": n * 10**8}, **fields(image)), n)
        else:
            writer = Writer(file, use_chunking=form == "json", use_statistics=form == "json")
            writer.start()
            channel = writer.register_channel(
                "/cam", "json", writer.register_schema(f"foxglove.{kind}", "jsonschema", b"")
            )
            for n, image in enumerate(BLUE):
                message = fields(image) | {"timestamp": {"sec": 1, "nsec": n * 10**8}}
                writer.add_message(
                    channel, n, json.dumps(message, default=lambda b: base64.b64encode(b).decode()).encode(), n
                )
        writer.finish()
    drive = open_drive(tmp_path / "a.mcap")
    assert blues(drive) == list(range(6)) and list(drive.samples())[-1].header.time == 0.5


@pytest.fixture(scope="module")
def bag_files(tmp_path_factory):
    paths = [write_bag(tmp_path_factory.mktemp(storage), storage) for storage in STORAGES]
    return [next(path.glob("drive*"), path) for path in paths]


def test_a_bag_is_known_by_its_content_under_any_name(bag_files, tmp_path):
    for file in bag_files:
        (tmp_path / "drive").write_bytes(file.read_bytes())
        assert blues(open_drive(tmp_path / "drive")) == list(range(6))


@given(st.integers(0, 2), st.floats(0, 0.9), st.binary(min_size=1, max_size=4))
def test_a_cut_bag_is_refused_and_a_damaged_one_raises_nothing_else(bag_files, tmp_path_factory, which, share, junk):
    data, path = bag_files[which].read_bytes(), tmp_path_factory.mktemp("bad") / bag_files[which].name
    path.write_bytes(data[: (at := round(share * len(data)))])
    with pytest.raises(UserError, match=r"cut short|not a readable"):
        list(open_drive(path).samples())
    path.write_bytes(data[:at] + junk + data[at + len(junk) :])
    with suppress(UserError):
        list(open_drive(path).samples())


@pytest.mark.parametrize("storage", STORAGES)
def test_memory_stays_flat_at_ten_times_the_length(tmp_path, storage):
    image, peaks = np.random.default_rng(0).integers(0, 255, (180, 320, 3), np.uint8), []
    for frames in (20, 200):
        (tmp_path / str(frames)).mkdir()
        path = write_bag(tmp_path / str(frames), storage, [image] * frames, [FRONT])
        drive = open_drive(next(path.glob("*.mcap"), path))
        tracemalloc.start()
        assert sum(1 for _ in drive.samples()) == frames
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 10 * image.nbytes


def test_replay_takes_a_topic_for_its_camera(tmp_path, defaults):
    path = write_bag(tmp_path, "mcap", decoded(observe(seconds=0.5)))
    done = cli("replay", path, "--bundle", defaults.bundle_path, "--camera", FRONT, "--fail-on-alarm")
    assert "Frames: 10. Scene alarms: 0" in done.stdout and "speed is from /carla/ego/speedometer" in done.stderr


@pytest.mark.skipif(not SHARED.exists(), reason="the public bags are not laid out beside the checkout")
def test_the_public_bags_are_read():
    assert [len(list(open_drive(path).samples())) for path in drive_paths([SHARED / "data" / "bags"])] == [1, 10]
