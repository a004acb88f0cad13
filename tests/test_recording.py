import base64
import json
from contextlib import closing

import jsonschema
import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer

from drivewatch import recording
from drivewatch.drives import open_drive
from drivewatch.errors import UserError
from drivewatch.messages import (
    MODELS,
    Alarm,
    Box,
    CheckedBox,
    Command,
    Detection,
    Evidence,
    Frame,
    HealthAlarm,
    Heartbeat,
    MissedBox,
    MonitorVerdict,
    ObjectAlarm,
    ObjectVerdict,
    Release,
    SceneAlarm,
    Steering,
    SteeringAlarm,
    SteeringVerdict,
    Truth,
    Verdict,
)
from drivewatch.recording import Recording, RecordingWriter
from drivewatch_services.live.recorder import Recorder

EVIDENCE = Evidence(p_value=1e-300, log_martingale=-1.5, cusum=0.1, threshold=3)
BOX = Box(label="vehicle", left=1, top=2, right=3, bottom=4)
EACH_KIND = [
    Truth(
        steering=0.1,
        factors={"rain": 0.2},
        shift=[],
        boxes=[BOX],
        lane_offset_m=0,
        in_lane=True,
        collided=False,
        distance_m=1,
    ),
    Frame(time=1.25, jpeg=b"\xff\xd8 image"),
    Frame(jpeg=b"", detections=[Detection(**BOX.model_dump(), confidence=0.5)]),
    Steering(steering=-0.5),
    SteeringVerdict(state="clear", vouches=True, second_opinion=0.1, channels={"lag": EVIDENCE}),
    SteeringAlarm(state="alarm", reasons=["blind"]),
    Release(seconds=3),
    Command(steering=0, speed_share=1, mode="driving"),
    Verdict(state="alarm", reasons=["rain"], detector=EVIDENCE, factors={"rain": EVIDENCE}),
    Verdict(state="unavailable"),
    SceneAlarm(state="clear"),
    HealthAlarm(state="alarm", problems={"recorder": "full"}),
    Heartbeat(service="bridge"),
    MonitorVerdict(monitor="toy", vehicle="van", camera="left", state="clear"),
    Alarm(monitor="toy", state="alarm", cameras=["left"]),
    ObjectVerdict(state="clear", boxes=[CheckedBox(**BOX.model_dump(), confidence=0.9, doubt=0.5, flagged=False)]),
    ObjectAlarm(state="alarm", missed_boxes=[MissedBox(**BOX.model_dump(), cause="vanished", doubt=0.9)]),
]


def record(path, messages):
    with closing(RecordingWriter(path, "embedded")) as writer:
        for message in messages:
            writer.write(message)
            writer.flush()
    return path


def noisy_frames(count, size=2000):
    rng = np.random.default_rng(0)
    return [Frame(frame=number, jpeg=rng.bytes(size)) for number in range(count)]


def test_every_topic_reads_back_as_it_was_written(tmp_path):
    assert {message.topic for message in EACH_KIND} > set(MODELS)
    assert list(Recording(record(tmp_path / "a.mcap", EACH_KIND)).messages()) == EACH_KIND


def test_encodings_are_those_that_foxglove_shows(tmp_path):
    with record(tmp_path / "a.mcap", EACH_KIND).open("rb") as file:
        reader = make_reader(file)
        assert next(reader.iter_metadata()).metadata["format_version"] == "1"
        found = {channel.topic: (schema, channel, message) for schema, channel, message in reader.iter_messages()}
    for schema, channel, message in found.values():
        assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
        assert not any(word in schema.data for word in (b"anyOf", b"$ref", b"null"))
        jsonschema.validate(json.loads(message.data), json.loads(schema.data))
    schema, _, message = found["camera.frame"]
    image = json.loads(message.data)
    assert schema.name == "foxglove.CompressedImage"
    assert (image["timestamp"], image["format"]) == ({"sec": 1, "nsec": 250_000_000}, "jpeg")
    assert base64.b64decode(image["data"]) == b"\xff\xd8 image"


def test_a_file_cut_anywhere_gives_its_first_frames_and_says_so(tmp_path):
    frames = noisy_frames(10)
    whole = record(tmp_path / "a.mcap", frames).read_bytes()
    for length in range(200, len(whole) - 8, 211):
        (tmp_path / "cut.mcap").write_bytes(whole[:length])
        drive = open_drive(tmp_path / "cut.mcap")
        read = [sample.frame for sample in drive.samples()]
        assert read == frames[: len(read)]
        assert len(read) >= min(10, length // 2800 - 1)
        assert "not closed" in drive.notes[-1]


def test_a_damaged_byte_never_changes_a_frame_silently(tmp_path):
    frames = noisy_frames(5)
    whole = record(tmp_path / "a.mcap", frames).read_bytes()
    for at in range(0, len(whole), 37):
        (tmp_path / "bad.mcap").write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            drive = open_drive(tmp_path / "bad.mcap")
            read = [sample.frame for sample in drive.samples()]
        except UserError as error:
            assert "bad.mcap" in str(error)
        else:
            assert read == frames or (drive.notes and all(frame in frames for frame in read))


def test_missing_frames_are_named(tmp_path):
    frames = noisy_frames(10)
    drive = open_drive(record(tmp_path / "a.mcap", frames[:3] + frames[6:8] + frames[9:]))
    assert len(list(drive.samples())) == drive.count() == 6
    assert drive.notes == ["gap: frames 3 to 5 are missing", "gap: frame 8 is missing"]


def test_newer_and_foreign_files_are_refused_by_name(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(recording, "FORMAT_VERSION", 2)
        record(tmp_path / "newer.mcap", [])
    with (tmp_path / "ros.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start("ros2")
        writer.finish()
    for name, cause in (("newer.mcap", "newer drivewatch"), ("ros.mcap", "no messages of the types")):
        with pytest.raises(UserError, match=cause):
            open_drive(tmp_path / name)


@pytest.mark.parametrize("max_mb", [0.5, 5])
def test_the_recorder_fills_its_cap_but_never_passes_it_even_after_a_restart(tmp_path, max_mb):
    for _ in range(2):
        with closing(Recorder(tmp_path / "a.mcap", max_mb)) as recorder:
            for frame in noisy_frames(100, 60_000):
                recorder.step([frame], now=frame.frame / 20)
        assert "cap" in recorder.problem
    assert 0.6 * max_mb < sum(path.stat().st_size for path in tmp_path.iterdir()) / 1e6 <= max_mb
    drive = open_drive(tmp_path / "a.mcap")
    assert list(drive.samples()) and not drive.notes


def test_labels_beside_a_recording_are_said_to_be_left_alone(tmp_path):
    with closing(RecordingWriter(tmp_path / "a.mcap", "embedded")) as writer:
        writer.write(Frame(jpeg=b"x"))
    assert open_drive(tmp_path / "a.mcap").remarks == []
    (tmp_path / "a.csv").write_text("frame,steering\n0,0.25\n")
    assert "a.csv is not taken for its labels" in open_drive(tmp_path / "a.mcap").remarks[0]
