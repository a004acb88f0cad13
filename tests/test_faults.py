"""Failing safe, with real processes. These check what happens; `drivewatch bench --faults` measures how soon."""

import json
import math
import os
import resource
import signal
import struct
import subprocess
import sys
import time
from contextlib import closing

import msgpack
import psutil
import pytest
import zmq

from drivewatch.bus import Bus
from drivewatch.images import decode, encode
from drivewatch.messages import Frame, HealthAlarm, Heartbeat, Steering
from drivewatch.recording import Recording
from drivewatch.settings import load_settings
from drivewatch.topics import COMMAND, FRAME, STEERING
from drivewatch.wire import MAX_MESSAGE_BYTES, pack
from drivewatch_evaluation.text import as_text
from drivewatch_services.bench import compare
from drivewatch_services.bench.faults import inject_fault
from drivewatch_services.bench.harness import bench_harness
from drivewatch_services.bench.speed import Speed, describe_speed
from drivewatch_services.live.runner import GIVE_UP_S
from drivewatch_services.live.starvation import StarvationClock
from drivewatch_services.live.system import HUNG_S
from support import PATIENCE_S, Subscriber, alive, cli, eventually, shades

STEERING_PATH = ("controller", "scene-monitor", "supervisor", "proxy")
# In a process of its own that ends abruptly, since libzmq overflows its stack when it forgets such a topic.
HUGE_SUBSCRIPTION = """
import os, sys, time, zmq
socket = zmq.Context().socket(zmq.XSUB)
socket.connect(sys.argv[1])
time.sleep(0.2)
socket.send(b"\\x01" + b"x" * 200_000)
time.sleep(0.2)
os._exit(0)
"""
HANGING = """
import pathlib, sys, threading, time
from drivewatch.node import Node, NodeSpec
from drivewatch.settings import load_settings
from drivewatch_services.live.runner import serve
class Hanging(Node):
    def step(self, inbox, now):
        time.sleep(1000)
settings = load_settings(pathlib.Path(sys.argv[1]))
serve(NodeSpec("controller", Hanging, timeout_s=0.3), settings, threading.Event(), lambda: None)
"""
BYSTANDERS = ("gateway", "health", "dashboard", "steering-monitor", "object-checker", "recorder")


@pytest.fixture(scope="class")
def harness(tmp_path_factory):
    recording = {"path": tmp_path_factory.mktemp("faults") / "run.mcap"}
    # A generous timeout, so that a busy test machine does not brake the car by itself.
    patient = {"supervisor": {"timeout_s": 0.7}, "bus": {"max_age_s": 0.6}}
    settings = load_settings(source={"scenario": "nominal"}, recording=recording, **patient)
    with bench_harness(settings) as harness:
        yield harness


def is_checkers_heartbeat(message):
    return isinstance(message, Heartbeat) and message.service == "object-checker"


class TestOneRunningSystem:
    """In a class, so that the system ends with these tests and takes no cores from later ones."""

    @pytest.mark.parametrize(
        ("service", "number"),
        [(name, signal.SIGKILL) for name in (*STEERING_PATH, *BYSTANDERS, "bridge")]
        + [(name, signal.SIGSTOP) for name in ("controller", "gateway", "recorder")]
        + [(name, signal.SIGSTOP) for name in ("scene-monitor", "supervisor", "proxy")],
    )
    def test_a_lost_service_is_restarted_and_brakes_the_car_only_if_it_matters(self, harness, service, number):
        child = harness.system.children[service]
        child.back_off_s, child.started = 3, time.monotonic()  # as after recent failures: long enough to be missed
        fault = inject_fault(harness, service, number)
        assert fault.driving_again_s is not None and fault.reported_s is not None, fault
        if service in STEERING_PATH:
            assert fault.braking_s is not None and not fault.drove_on, fault
        elif service != "bridge":
            assert fault.drove_on, fault

    def test_a_restart_that_is_noticed_late_is_not_taken_for_driving_without_the_service(self, harness, monkeypatch):
        child, poll = harness.system.children["controller"], harness.system.poll
        victim, stalls_s = child.popen, [3]

        def stalling_poll():
            if child.popen is not victim and stalls_s:
                eventually(lambda: child.working)
                time.sleep(stalls_s.pop())
            return poll()

        monkeypatch.setattr(harness.system, "poll", stalling_poll)
        fault = inject_fault(harness, "controller", signal.SIGKILL)
        assert not stalls_s and fault.driving_again_s is not None and not fault.drove_on, fault

    def test_a_service_that_waits_for_a_core_is_reported_and_not_restarted(self, harness):
        child, core = harness.system.children["object-checker"], {min(os.sched_getaffinity(0))}
        harness.watch(PATIENCE_S, until=is_checkers_heartbeat)
        starved, beats = child.popen, [time.monotonic()]

        def silent_past_both_limits(message):
            os.sched_setaffinity(starved.pid, core)  # after a late answer it takes all cores
            if is_checkers_heartbeat(message):
                beats.append(time.monotonic())
            return time.monotonic() - beats[-1] > max(HUNG_S, GIVE_UP_S) + child.spec.timeout_s + 2

        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
            try:
                os.sched_setaffinity(rival.pid, core)
                os.sched_setscheduler(starved.pid, os.SCHED_IDLE, os.sched_param(0))
                _, at_gateway = harness.watch(PATIENCE_S, until=silent_past_both_limits)
                assert silent_past_both_limits(None), "it was not starved"
            finally:
                rival.kill()
        assert child.popen is starved and starved.poll() is None
        assert any("object-checker" in m.stale for _, m in at_gateway if isinstance(m, HealthAlarm))


def huge_jpeg():
    """A few hundred bytes that declare 12000x12000."""
    data = encode(shades(1, (8, 8))[0])
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", 12000, 12000) + data[at + 4 :]


def test_a_tiny_image_that_declares_a_huge_size_is_refused():
    with pytest.raises(ValueError, match="larger than"):
        decode(huge_jpeg())


def test_junk_is_counted_and_dropped_and_ends_no_service(start, config):
    bus, context = load_settings(config).bus, zmq.Context.instance()
    run = start("up", "--config", config, "--scenario", "nominal")
    services = run.services()
    with (
        Subscriber(bus.subscribe, "service.") as beats,
        Subscriber(bus.gateway) as outside,
        context.socket(zmq.XPUB) as junk,
    ):
        junk.linger = 0
        junk.connect(bus.publish)
        while junk.recv() != b"\x01control.steering":
            pass
        verdict = outside.next("ood.verdict", state="clear")
        origin = {key: verdict[key] for key in ("run_id", "frame", "time", "captured")}
        steering = Steering(**origin, steering=1, sender="junk", seq=9).model_dump()
        bodies = [b"\xc1", msgpack.packb(steering | {"steering": math.nan}), msgpack.packb(steering | {"frame": 2**63})]
        bodies += [msgpack.packb(steering | each) for each in ({"captured": 1e12}, {"captured": 0.0}, {"seq": 3})]
        time.sleep(0.2)
        before = beats.next("service.heartbeat", service="supervisor")["dropped"]
        for body in bodies:
            junk.send_multipart([b"control.steering", body])
        eventually(lambda: beats.next("service.heartbeat", service="supervisor")["dropped"] >= before + len(bodies))

        def refused():
            frame = Frame(**origin | {"captured": time.monotonic()}, jpeg=huge_jpeg(), sender=str(time.time()))
            junk.send_multipart(pack(frame))
            return any("larger than" in message.get("problem", "") for _, message in outside.drain())

        before = beats.next("service.heartbeat", service="scene-monitor")["dropped"]
        eventually(refused)
        eventually(lambda: beats.next("service.heartbeat", service="scene-monitor")["dropped"] > before)
        junk.send_multipart([b"camera.frame", bytes(MAX_MESSAGE_BYTES + 1)])
        for address in (bus.gateway, bus.subscribe):
            subprocess.run([sys.executable, "-c", HUGE_SUBSCRIPTION, address], check=True)
        eventually(lambda: outside.next("ood.verdict", state="clear")["time"] > verdict["time"] + 4)
    assert run.services() == services


def test_a_stalled_reader_delays_nobody_and_costs_bounded_memory(start, config):
    # On a busy machine the two background services stall at times of their own, and fill further queues.
    config.write_text(config.read_text().replace("[bus]", 'enabled = false\n[objects]\nrun = "never"\n[bus]'))
    bus = load_settings(config).bus
    run = start("up", "--config", config, "--scenario", "nominal")
    services = run.services()
    with Subscriber(bus.gateway) as outside, zmq.Context.instance().socket(zmq.SUB) as stalled:
        stalled.linger, stalled.rcvhwm = 0, 1
        stalled.subscribe("")
        stalled.connect(bus.subscribe)
        began = outside.next("ood.verdict", state="clear")["time"]
        eventually(lambda: outside.next("ood.verdict", state="clear")["time"] > began + 4)
        memory = services["proxy"].memory_info().rss
        eventually(lambda: outside.next("ood.verdict", state="clear")["time"] > began + 10)
        assert services["proxy"].memory_info().rss - memory < 3e6, "six seconds of frames are 7 MB"
    assert run.services() == services


def test_after_a_stall_nobody_acts_on_what_is_old(start, config, tmp_path):
    run = start("up", "--config", config, "--scenario", "nominal", "--record", tmp_path / "run.mcap")
    for name in ("controller", "supervisor"):
        run.says("car driving")
        service, driven = run.services()[name], run.output.count("car driving")
        service.suspend()
        time.sleep(2)
        service.resume()
        run.says("car driving", driven + 1)
        time.sleep(1)
    run.popen.terminate()
    assert run.wait() == 0
    answers = list(Recording(tmp_path / "run.mcap").messages([STEERING, COMMAND]))
    assert "car stopped (no commands)" in run.output
    answers = [answer for answer in answers if getattr(answer, "speed_share", 1)]
    # The one frame that a process holds when it is frozen is answered late, and its receiver drops that answer.
    assert sum(answer.latency_ms > 1000 for answer in answers) <= 2 < len(answers)


def test_a_service_run_by_itself_ends_when_it_hangs_and_not_when_it_was_paused(start, config):
    start("run", "proxy", "--config", config)
    paused = start("run", "supervisor", "--config", config)
    paused.says("is ready")
    paused.popen.send_signal(signal.SIGSTOP)
    hung = subprocess.run([sys.executable, "-c", HANGING, config], capture_output=True, text=True, timeout=PATIENCE_S)
    paused.popen.send_signal(signal.SIGCONT)
    assert hung.returncode == 1 and "hung for 8 s in step" in hung.stderr
    time.sleep(1)
    cli("check", "supervisor", "--config", config)


@pytest.mark.parametrize("work", ["time.sleep(1000)", "while True: pass", "os.kill(os.getpid(), signal.SIGSTOP)"])
def test_the_time_of_a_process_that_sleeps_spins_or_is_stopped_counts_towards_a_hang(work):
    code = f"import os, signal, time\nprint(flush=True)\n{work}"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as hung:
        try:
            hung.stdout.readline()
            clock, began, excused_s = StarvationClock(hung.pid), time.monotonic(), []

            def charged_s():
                excused_s.append(clock.lap_s())
                return time.monotonic() - began - sum(excused_s)

            eventually(lambda: charged_s() > 0.7)
        finally:
            hung.kill()


def test_an_oversized_message_is_counted_by_its_sender_and_costs_no_other(start, config):
    start("run", "proxy", "--config", config)
    with closing(Bus(load_settings(config).bus, [FRAME])) as bus:
        for size in (MAX_MESSAGE_BYTES, 1):
            bus.publish(Frame(jpeg=bytes(size)))
        assert [len(frame.jpeg) for frame in bus.receive(PATIENCE_S)] == [1] and bus.dropped == 1


def test_a_killed_recorder_leaves_a_file_that_replays(start, config, tmp_path):
    with Subscriber(load_settings(config).bus.gateway) as subscriber:
        run = start("up", "--config", config, "--record", tmp_path / "run.mcap")
        recorder = run.services()["recorder"]
        eventually(lambda: subscriber.next("ood.verdict")["time"] > 3)
        recorder.kill()
        eventually(lambda: (tmp_path / "run-2.mcap").exists())
    done = cli("replay", tmp_path / "run.mcap", "--jsonl")
    assert json.loads(done.stdout.splitlines()[-1])["time"] >= 2 and "was not closed" in done.stderr


def test_a_full_disk_ends_the_recording_with_an_alarm_and_the_car_drives_on(start, config, tmp_path):
    with Subscriber(load_settings(config).bus.gateway) as subscriber:
        run = start("up", "--config", config, "--scenario", "nominal", "--record", tmp_path / "run.mcap")
        recorder = run.services()["recorder"]
        recorder.rlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))
        eventually(lambda: "the recording ended" in subscriber.next("alarm.health")["problems"].get("recorder", ""))
        subscriber.next("alarm.ood", state="clear")
    assert alive(recorder) and run.output.rpartition("car ")[2].startswith("driving")
    assert len(list(Recording(tmp_path / "run.mcap").messages(["ood.verdict"]))) > 10


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="with one core there is none to keep clear")
def test_one_core_is_kept_for_the_verdict_until_another_service_is_pressed(start, config, tmp_path):
    config.write_text(config.read_text() + "[budgets_ms]\ncontroller = 0.1\nsupervisor = 1e6\n")
    run, cores = start("up", "--config", config, "--record", tmp_path / "a.mcap"), sorted(os.sched_getaffinity(0))
    services = run.services()
    eventually(lambda: services["controller"].cpu_affinity() == cores)
    assert all(services[name].cpu_affinity() == cores for name in ("proxy", "scene-monitor", "gateway"))
    assert all(services[name].cpu_affinity() == cores[:-1] for name in ("bridge", "supervisor", "dashboard"))
    assert services["object-checker"].nice() > services["controller"].nice() == services["recorder"].nice()
    assert {os.getsid(each.pid) for each in services.values()} == {run.popen.pid}, "niceness counts within a session"


def test_killing_the_launcher_leaves_no_orphan_even_among_frozen_services(start, config):
    run = start("up", "--config", config)
    services = run.services()
    services["controller"].suspend()
    eventually(lambda: services["controller"].status() == psutil.STATUS_STOPPED)
    run.popen.kill()
    eventually(lambda: not any(map(alive, services.values())))


def test_a_paused_system_restarts_nothing_and_everything_listens_on_loopback(start, config):
    run = start("up", "--config", config)
    services = run.services()
    everyone = [psutil.Process(run.popen.pid), *services.values()]
    listening = {c.laddr.ip for each in everyone for c in each.net_connections() if c.status == psutil.CONN_LISTEN}
    assert listening == {"127.0.0.1"}
    run.says("car driving")
    for process in everyone:
        process.suspend()
    time.sleep(5)
    for process in everyone:
        process.resume()
    run.says(r"4\.\d\d s ")
    assert run.services() == services


def test_the_benchmark_measures_every_service_and_both_references_and_names_one_that_hardly_answers(tmp_path):
    (tmp_path / "a.toml").write_text("[objects]\nrate_hz = 0.1\n[bus]\nmax_age_s = 2\n[supervisor]\ntimeout_s = 2\n")
    speed = Speed.model_validate_json(cli("bench", "--seconds", 2, "--config", tmp_path / "a.toml", "--json").stdout)
    services = speed.live.services
    assert {*STEERING_PATH, "object-checker", "dashboard"} < set(services)
    assert services["scene-monitor"].latency_ms.count == services["scene-monitor"].answers
    assert services["scene-monitor"].peak_mb < 200 and services["proxy"].answers is None
    assert speed.floor_ms.count and speed.paper_ms.count and "1920x1080" in speed.lock_step_ms
    assert services["object-checker"].answers < 2 and services["object-checker"].latency_ms is None
    text = as_text(describe_speed(speed))
    assert "NOT MEASURED: object-checker" in text and "times the verdict's p50" in text
    assert "NOT MEASURED: scene-monitor" not in text and "NOT MEASURED: proxy" not in text
    services["scene-monitor"].latency_ms, services["scene-monitor"].answers = None, 1
    text = as_text(describe_speed(speed))
    assert "NOT MEASURED: scene-monitor gave 1 of" in text and "times the verdict's p50" not in text


def test_two_bundles_are_timed_side_by_side_through_every_interface(format_1_folder, defaults, monkeypatch):
    monkeypatch.setattr(compare, "FRAMES", 10)
    rows = compare.compare_bundles(defaults, format_1_folder)
    assert [row.interface for row in rows] == ["bus", "replay", "Monitor.judge"] * 2
    assert all(row.against_ms > 0 and row.bundle_ms > 0 for row in rows)
    assert "1920x1080" in as_text(compare.describe_comparisons(rows))
