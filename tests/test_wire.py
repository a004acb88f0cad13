from contextlib import suppress

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivewatch.messages import MODELS, Frame, SceneAlarm, Steering
from drivewatch.wire import pack, unpack


@given(st.binary(), st.integers(0, 2**40), st.none() | st.floats(0, 50), st.text())
def test_a_frame_survives_the_wire(jpeg, number, speed, run_id):
    frame = Frame(jpeg=jpeg, frame=number, speed_mps=speed, run_id=run_id)
    assert unpack(pack(frame)) == frame


@pytest.mark.parametrize("state", ["starting", "clear", "alarm", "unavailable"])
def test_plain_msgpack_reads_the_contract(state):
    topic, body = pack(SceneAlarm(state=state))
    fields = msgpack.unpackb(body)
    assert topic == b"alarm.ood"
    assert {"version", "run_id", "seq", "frame", "time", "reasons", "since_frame"} <= fields.keys()
    assert fields["alarm"] is (state == "alarm")


@pytest.mark.parametrize(
    "parts",
    [
        [b"control.steering"],
        [*pack(Steering(steering=0)), b""],
        [b"control.steering.raw", pack(Steering(steering=0))[1]],
        [b"\xff", b""],
        [b"alarm.toy", pack(SceneAlarm(state="clear"))[1]],
        *(
            [b"control.steering", msgpack.packb(fields)]
            for fields in ([], {}, {"steering": float("nan")}, {"steering": 2.0}, {"steering": 0.0, "version": 2})
        ),
    ],
)
def test_invalid_messages_are_refused(parts):
    with pytest.raises(ValueError):
        unpack(parts)


@given(st.sampled_from(sorted(MODELS)), st.integers(0, 80), st.binary(max_size=4))
def test_damaged_messages_raise_nothing_but_value_errors(topic, at, junk):
    body = pack(SceneAlarm(state="alarm", reasons=["rain"]))[1]
    with suppress(ValueError):
        assert isinstance(unpack([topic.encode(), body[:at] + junk + body[at + len(junk) :]]), MODELS[topic])
