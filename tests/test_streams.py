"""State, the newest frame, liveness and restarts are kept apart by vehicle and camera."""

import time
from contextlib import closing

import pytest

from drivewatch.bus import Bus
from drivewatch.client import alarms
from drivewatch.episodes import EpisodeTracker
from drivewatch.messages import Command, Frame, SceneAlarm, Verdict
from drivewatch.node import Sender
from drivewatch.settings import load_settings
from drivewatch.topics import FRAME
from drivewatch_pipeline.lockstep import RunningNode
from drivewatch_pipeline.table import node_table
from support import PATIENCE_S, eventually, judge, observe


@pytest.fixture(scope="module")
def footage():
    return {"calm": observe(seconds=3), "foggy": observe(seconds=3, episodes=[{"start_s": 1, "set": {"fog": 0.5}}])}


def tick(footage, number, streams):
    names = [{"vehicle": vehicle, "camera": camera, "run_id": vehicle} for vehicle, camera in streams]
    return [
        footage[kind][number].frame.model_copy(update=name | {"captured": number / 20})
        for name, kind in zip(names, streams.values(), strict=True)
    ]


def run_nodes(settings, ticks):
    names = ("scene-monitor", "controller", "supervisor")
    nodes, heard = [RunningNode.start(spec) for spec in node_table(settings) if spec.name in names], []
    for frames in ticks:
        published = list(frames)
        for node in nodes:
            published += node.step(published, frames[0].time)
        heard += published
    return heard


def latest(heard, model, vehicle):
    return [message for message in heard if type(message) is model and message.vehicle == vehicle][-1]


def test_one_bad_camera_is_an_alarm_for_its_own_vehicle_alone(footage, defaults, shipped):
    streams = {("ego", "front"): "calm", ("ego", "left"): "foggy", ("van", "front"): "calm"}
    heard = run_nodes(defaults, (tick(footage, number, streams) for number in range(60)))
    alarm = latest(heard, SceneAlarm, "ego")
    assert (alarm.state, alarm.cameras, alarm.camera, alarm.reasons) == ("alarm", ["left"], "left", ["fog"])
    assert (latest(heard, SceneAlarm, "van").state, latest(heard, SceneAlarm, "van").cameras) == ("clear", [])
    assert (latest(heard, Command, "ego").mode, latest(heard, Command, "van").mode) == ("stopped", "driving")
    verdicts = [message for message in heard if isinstance(message, Verdict)]
    for stream, kind in streams.items():
        alone = [verdict.detector for verdict in judge(shipped, footage[kind])]
        assert [verdict.detector for verdict in verdicts if verdict.stream == stream] == alone
    assert [episode.stream for episode in map(EpisodeTracker().new_alarm, verdicts) if episode] == [("ego", "left")]


def test_a_silent_camera_is_unavailable_by_name_and_stops_its_vehicle(footage, defaults):
    both, front = {("ego", "front"): "calm", ("ego", "left"): "calm"}, {("ego", "front"): "calm"}
    heard = run_nodes(defaults, (tick(footage, number, both if number < 20 else front) for number in range(60)))
    alarm, command = latest(heard, SceneAlarm, "ego"), latest(heard, Command, "ego")
    assert (alarm.state, alarm.cameras) == ("unavailable", ["left"])
    assert (command.mode, command.cause) == ("stopped", "no verdicts")


def test_the_bus_hands_over_the_newest_frame_of_each_stream(start, config):
    start("run", "proxy", "--config", config)
    with closing(Bus(load_settings(config).bus, [FRAME])) as bus:
        sender = Sender("test")
        for number, camera in enumerate(["left", "left", "front", "front"]):
            sender.sign(frame := Frame(camera=camera, frame=number, jpeg=b""), 0)
            bus.publish(frame)
        time.sleep(1)
        assert [(frame.camera, frame.frame) for frame in bus.receive(PATIENCE_S)] == [("left", 1), ("front", 3)]


def test_a_subscriber_gets_each_vehicles_own_state(start, config, footage):
    settings, sender = load_settings(config), Sender("test")
    for name in ("proxy", "gateway", "scene-monitor"):
        start("run", name, "--config", config).says("is ready")
    stream, states = alarms(settings.bus.gateway), {}
    with closing(Bus(settings.bus, [])) as bus:

        def both_heard():
            run_id = str(time.monotonic())
            for number in range(35):
                for frame in tick(footage, number, {("ego", "front"): "calm", ("van", "front"): "foggy"}):
                    frame.captured, frame.run_id = time.monotonic(), run_id
                    sender.sign(frame, 0)
                    bus.publish(frame)
                time.sleep(0.03)
            if isinstance(alarm := next(stream), SceneAlarm):
                states[alarm.vehicle] = alarm.state
            return states == {"ego": "clear", "van": "alarm"}

        eventually(both_heard)
