"""Latency, CPU and memory of the running system. Run for long, it is the soak test."""

import math
import time

import psutil
from pydantic import BaseModel

from drivewatch.episodes import EpisodeTracker
from drivewatch.messages import (
    Command,
    HealthAlarm,
    MonitorVerdict,
    ObjectAlarm,
    Steering,
    Truth,
    Verdict,
)
from drivewatch.settings import Settings
from drivewatch_evaluation.lane_keeping import LaneKeeping
from drivewatch_evaluation.latency import Percentiles
from drivewatch_evaluation.scoring import score_case
from drivewatch_pipeline.table import BRIDGE
from drivewatch_services.bench.harness import Harness, bench_harness
from drivewatch_services.live.services import enabled_services
from drivewatch_services.terminal import track

WARM_UP_S, SLICE_S, IDLE_S = 3.0, 5.0, 3.0


class Service(BaseModel):
    """One service's start-up time, latency, CPU and memory."""

    ready_s: float
    answers: int | None
    """How many of its answers arrived. None for a service that answers no frames."""
    latency_ms: Percentiles | None
    """None without two answers, as from a background service on a busy machine."""
    cpu_percent: float
    idle_cpu_percent: float | None
    peak_mb: float
    """The peak resident memory, including the pages of its libraries."""
    early_mb: float
    """The memory after a fifth of the run, without those pages: the system may reclaim them and so hide a leak."""
    final_mb: float


class Live(BaseModel):
    """The figures of one live benchmark run."""

    seconds: float
    frames: int
    skipped: int
    commands_within_tick: float
    services: dict[str, Service]
    shifts: int
    shifts_caught: int
    false_alarms: int
    lane_departures: int
    object_alarms: int
    health_alarms: int


def _cpu_percent(harness: Harness, processes: dict[str, psutil.Process], seconds: float) -> dict[str, float]:
    for process in processes.values():
        process.cpu_percent()
    harness.watch(seconds)
    return {name: process.cpu_percent() for name, process in processes.items()}


def measure_live(settings: Settings, seconds: float) -> Live:
    """Runs all services for `seconds` after a warm-up, and measures them."""
    shifts: dict[int, list[str]] = {}
    verdicts: list[Verdict] = []
    commanded: dict[int, float] = {}
    keeping, episodes, object_alarms, health_alarms = LaneKeeping(), EpisodeTracker(), 0, 0
    by_answer = {spec.answer: spec for spec in enabled_services(settings) if spec.answer}
    latencies: dict[str, list[float]] = {spec.name: [] for spec in by_answer.values()}
    with bench_harness(settings) as harness:
        children = harness.system.children
        processes = {name: psutil.Process(child.popen.pid) for name, child in children.items()}
        ready_s = {name: child.ready_s or 0.0 for name, child in children.items()}
        harness.watch(WARM_UP_S)
        began, memory = time.monotonic(), []
        _cpu_percent(harness, processes, 0)
        slices = math.ceil(seconds / SLICE_S)
        for _ in track(range(slices), "Driving", slices):
            on_bus, at_gateway = harness.watch(seconds / slices)
            memory.append({name: process.memory_info() for name, process in processes.items()})
            for _, message in on_bus:
                if isinstance(message, Truth):
                    shifts[message.frame] = message.shift or []
                    keeping.note(message, settings.camera.fps)
                elif isinstance(message, Steering) and by_answer[message.topic].is_answered_by(message):
                    latencies[by_answer[message.topic].name].append(message.latency_ms)
                    if isinstance(message, Command):
                        commanded.setdefault(message.frame, message.latency_ms)
            for when, message in at_gateway:
                if isinstance(message, MonitorVerdict):
                    latencies[by_answer[message.topic].name].append(1000 * (when - message.captured))
                if isinstance(message, Verdict):
                    verdicts.append(message.model_copy(update={"detector": None, "factors": {}}))
                elif isinstance(message, ObjectAlarm) and episodes.new_alarm(message):
                    object_alarms += 1
                if isinstance(message, HealthAlarm) and message.alarm:
                    health_alarms += 1
        lasted, busy = time.monotonic() - began, {name: process.cpu_percent() for name, process in processes.items()}
        processes[BRIDGE].suspend()  # as when the simulator is paused
        try:
            harness.watch(0.3)
            idle = _cpu_percent(harness, {name: each for name, each in processes.items() if name != BRIDGE}, IDLE_S)
        finally:
            processes[BRIDGE].kill()
    frames = range(min(commanded, default=0), max(commanded, default=0) + 1)
    case = score_case("", ((shifts[verdict.frame], verdict) for verdict in verdicts if verdict.frame in shifts))
    complete_shifts = [
        shift for shift in case.shifts if shift.recovery_frames is not None or shift is not case.shifts[-1]
    ]
    early, final = memory[len(memory) // 5], memory[-1]
    return Live(
        seconds=lasted,
        frames=len(frames),
        skipped=sum(verdict.skipped for verdict in verdicts),
        commands_within_tick=sum(commanded.get(n, math.inf) <= 1000 / settings.camera.fps for n in frames)
        / len(frames),
        services={
            name: Service(
                ready_s=ready_s[name],
                answers=len(latencies[name]) if name in latencies else None,
                latency_ms=Percentiles.of(latencies.get(name, [])),
                cpu_percent=busy[name],
                idle_cpu_percent=idle.get(name),
                peak_mb=max(each[name].rss for each in memory) / 1e6,
                early_mb=(early[name].rss - early[name].shared) / 1e6,
                final_mb=(final[name].rss - final[name].shared) / 1e6,
            )
            for name in processes
        },
        shifts=len(complete_shifts),
        shifts_caught=sum(shift.caught for shift in complete_shifts),
        false_alarms=len(case.false_alarm_times),
        lane_departures=keeping.departures,
        object_alarms=object_alarms,
        health_alarms=health_alarms,
    )
