"""The whole system, as separate processes on real sockets."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest
import zmq

from drivewatch.messages import Command, Frame, Message
from drivewatch.recording import Recording, RecordingWriter
from drivewatch.settings import load_settings
from drivewatch.topics import FRAME
from drivewatch.wire import pack
from support import (
    AMPLE_BUDGETS,
    ROOT,
    Run,
    Subscriber,
    alive,
    cli,
    decoded,
    eventually,
    free_addresses,
    observe,
    write_config,
    write_video,
)

SERVICES = {
    "proxy",
    "gateway",
    "health",
    "scene-monitor",
    "steering-monitor",
    "controller",
    "supervisor",
    "bridge",
    "object-checker",
    "dashboard",
}


def without_latency(verdicts):
    return [{key: value for key, value in verdict.items() if key != "latency_ms"} for verdict in verdicts]


def replayed(*arguments):
    done = cli("replay", *arguments, "--jsonl")
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """One demo through its rain, with the README's subscriber and `listen` joining in the middle of the alarm."""
    folder, addresses = tmp_path_factory.mktemp("demo"), free_addresses()
    config = write_config(folder / "settings.toml", addresses)
    example = re.search(r"```python\n(import msgpack.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert example.count("tcp://127.0.0.1:5556") == 1
    example = example.replace("tcp://127.0.0.1:5556", addresses["gateway"])
    run = Run(["demo", "--seconds", 24, "--config", config, "--record", folder / "demo.mcap"], folder / "demo.txt")
    with Subscriber(addresses["gateway"]) as subscriber:
        try:
            run.names = set(run.services())
            subscriber.next("alarm.ood", alarm=True)
            run.listen = Run(["listen", "--config", config], folder / "listen.txt")
            with subprocess.Popen([sys.executable, "-u", "-c", example], stdout=subprocess.PIPE, text=True) as script:
                try:
                    run.status = run.wait()
                    run.left = [process for process in run.seen if alive(process)]
                    run.listen.says("scene unavailable")
                    time.sleep(2)
                finally:
                    script.terminate()
                    run.listen.end()
                run.example = script.stdout.read()
            list(subscriber.drain())
        finally:
            run.end()
    run.heard, run.recording = subscriber.heard, folder / "demo.mcap"
    return run


def test_the_demo_tells_the_rain_episode_and_leaves_nothing_behind(demo):
    assert demo.names == SERVICES | {"recorder"}
    assert (demo.status, demo.left) == (0, [])
    story = r"car driving.*scenario: rain.*scene ALARM: rain +verdict +[\d.]+ ms.*scene clear.*car driving"
    assert re.search(story, demo.output, re.DOTALL), demo.output
    assert "car slowed (rain)" in demo.output


def test_the_car_really_slows_and_drives_on(demo):
    speeds = {round(frame.time): frame.speed_mps for frame in Recording(demo.recording).messages([FRAME])}
    assert speeds[9] > 8 and speeds[15] < 8 and speeds[23] > 5


def test_late_subscribers_hear_the_alarm_its_end_and_the_silence(demo):
    assert re.search(r"alarm\.ood alarm \['rain'\].*alarm\.ood clear.*unavailable", demo.example, re.DOTALL)
    assert re.search(r"scene ALARM: rain.*scene clear.*scene unavailable", demo.listen.output, re.DOTALL)


def test_only_alarms_and_verdicts_leave_the_gateway(demo):
    assert {topic for topic, _ in demo.heard} == {
        "ood.verdict",
        "objects.verdict",
        "alarm.ood",
        "alarm.objects",
        "alarm.health",
        "steering.verdict",
        "alarm.steering",
    }


def test_as_run_gives_the_verdicts_that_subscribers_got(demo):
    verdicts, notes = replayed(demo.recording, "--as-run")
    published = without_latency(message for topic, message in demo.heard if topic == "ood.verdict")
    assert len(published) > 300
    assert without_latency(verdicts)[-len(published) :] == published
    assert notes == ""


def test_as_run_names_gaps(demo, tmp_path):
    with closing(RecordingWriter(tmp_path / "holes.mcap", "embedded")) as writer:
        for message in Recording(demo.recording).messages([FRAME, "ood.verdict"]):
            if message.frame < 160 and message.frame not in (
                range(50, 60) if type(message) is Frame else range(90, 110)
            ):
                writer.write(message)
    _, notes = replayed(tmp_path / "holes.mcap", "--as-run")
    assert "gap: frames 50 to 59 are missing" in notes
    assert re.search(r"gap: verdicts \d+ to \d+ are missing", notes)


def test_a_stalled_and_then_killed_monitor_stops_the_car_is_reported_and_replays_exactly(start, config, tmp_path):
    with Subscriber(load_settings(config).bus.gateway) as subscriber:
        run = start("up", "--config", config, "--record", tmp_path / "run.mcap")
        monitor = run.services()["scene-monitor"]
        subscriber.next("alarm.ood", state="clear")
        monitor.suspend()
        run.says(r"car stopped \(no verdicts\)")
        subscriber.next("alarm.health", dead=["scene-monitor"])
        monitor.resume()
        run.says(r"(?s)no verdicts.*car driving")
        monitor.kill()
        run.says("scene-monitor: killed by signal 9; restarting")
        run.says(r"(?s)restarting.*scene starting.*scene clear.*car driving")
        run.popen.send_signal(signal.SIGINT)
        assert run.wait() == 0
    published = [verdict.model_dump() for verdict in Recording(tmp_path / "run.mcap").messages(["ood.verdict"])]
    assert max(verdict["skipped"] for verdict in published) > 5
    assert len({verdict["sender"] for verdict in published}) == 2
    assert without_latency(replayed(tmp_path / "run.mcap", "--as-run")[0]) == without_latency(published)
    assert len(replayed(tmp_path / "run.mcap")[0]) > len(published)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_launcher(start, config, number):
    run = start("up", "--config", config)
    services = run.services()
    run.popen.send_signal(number)
    assert run.wait() == (-9 if number == signal.SIGKILL else 0)
    eventually(lambda: not any(map(alive, services.values())))


def test_a_second_instance_says_so_and_junk_harms_nothing(start, config):
    bus = load_settings(config).bus
    run = start("up", "--config", config)
    before = run.services()
    assert "Is another drivewatch running?" in cli("up", "--config", config, ok=False).stderr
    context = zmq.Context.instance()
    with (
        Subscriber(bus.subscribe, "control. service. ood.") as inside,
        context.socket(zmq.PUB) as junk,
        context.socket(zmq.XSUB) as outside,
    ):
        junk.linger = outside.linger = 0
        junk.connect(bus.publish)
        outside.connect(bus.gateway)

        def counted():
            junk.send_multipart([b"camera.frame", b"\xc1"])
            outside.send_multipart(pack(Command(steering=1, speed_share=1, mode="driving", run_id="outside")))
            return any(m.get("service") == "scene-monitor" and m["dropped"] >= 20 for _, m in inside.drain())

        eventually(counted)
        inside.next("ood.verdict", state="clear")
    assert not any(message.get("run_id") == "outside" for _, message in inside.heard)
    assert run.services() == before


def test_services_started_one_by_one_find_each_other(start, config):
    config.write_text(config.read_text() + AMPLE_BUDGETS)
    with Subscriber(load_settings(config).bus.gateway) as subscriber:
        runs = [start("run", name, "--config", config) for name in sorted(SERVICES)]
        assert Message.model_validate(subscriber.next("alarm.ood", state="clear")).run_id
        subscriber.next("alarm.health", state="clear")
    for run in runs:
        run.popen.terminate()
        assert run.wait() == 0


def test_a_video_replays_on_the_bus_as_in_lock_step(start, config, tmp_path, defaults):
    video = tmp_path / "dark.mp4"
    write_video(video, decoded(observe(seconds=4, episodes=[{"start_s": 2, "set": {"illumination": 0.3}}])))
    with Subscriber(load_settings(config).bus.gateway) as subscriber:
        run = start("replay", video, "--live", "--bundle", defaults.bundle_path, "--config", config)
        assert run.wait() == 0
        live = subscriber.next("ood.verdict", alarm=True)
    offline = replayed(video, "--bundle", defaults.bundle_path)[0][live["frame"]]
    assert live["reasons"] == offline["reasons"] == ["illumination"]
    assert live["detector"]["p_value"] == offline["detector"]["p_value"]


def test_a_run_that_cannot_start_says_why_and_writes_nothing(config, tmp_path):
    (tmp_path / "old.mcap").write_text("mine")
    assert "already exists" in cli("up", "--config", config, "--record", tmp_path / "old.mcap", ok=False).stderr
    for option, cause in (("--bundle", "is not a bundle"), ("--scenario", "no scenario 'nothing'")):
        done = cli("up", "--config", config, option, "nothing", "--record", tmp_path / "new.mcap", ok=False)
        assert cause in done.stderr
    assert [path.read_text() for path in tmp_path.glob("*.mcap")] == ["mine"]
