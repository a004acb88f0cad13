"""`bench --cameras`: the speed and memory of guarding an agent with one camera, and with several."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import psutil
from pydantic import BaseModel
from rich.table import Table

from drivewatch.images import Image, decode
from drivewatch.messages import DEFAULT_CAMERA, Verdict
from drivewatch.settings import CameraMount, Settings
from drivewatch_evaluation.latency import Percentiles
from drivewatch_evaluation.text import table
from drivewatch_guard import NO_ANSWER, Guard
from drivewatch_services.bench.compare import bare_verdicts_ms
from drivewatch_services.bench.harness import bench_harness, measured
from drivewatch_services.bench.references import sample_frames

WARM_UP_S = 2.0
LOOP_FRAMES = 200


class GuardedRun(BaseModel):
    """The figures of one run, with every service that the settings enable."""

    cameras: int
    ticks: int
    skipped_frames: int
    unanswered_ticks: int
    verdict_ms: Percentiles
    """From a frame's publication to a subscriber's receipt of its verdict."""
    round_trip_ms: Percentiles
    """Of `Guard.step`, with raw BGR images."""
    memory_mb: float
    """Resident, of all services, without library pages."""


class GuardedSpeed(BaseModel):
    """Guarded runs beside the bare verdict, which is timed before and after them."""

    bare_verdict_ms: Percentiles
    runs: list[GuardedRun]


def measure_guarded(settings: Settings, cameras: int, seconds: float) -> GuardedSpeed:
    """Feeds rendered embedded frames through a guard at the camera's rate, for one camera and then for this many."""
    frames = sample_frames(settings.camera.width, settings.camera.height, LOOP_FRAMES)
    images = [decode(frame.jpeg) for frame in frames]
    before = bare_verdicts_ms(settings, frames)
    runs = [_run(settings, images, count, seconds) for count in sorted({1, cameras})]
    return GuardedSpeed(bare_verdict_ms=measured(before + bare_verdicts_ms(settings, frames)), runs=runs)


def _run(settings: Settings, images: Sequence[Image], cameras: int, seconds: float) -> GuardedRun:
    names = [DEFAULT_CAMERA, *(f"camera-{number}" for number in range(2, cameras + 1))]
    settings = settings.model_copy(deep=True)
    settings.bundle = str(settings.bundle_path)
    settings.source.kind, settings.cameras = "external", {name: CameraMount() for name in names}
    first, ticks = round(WARM_UP_S * settings.camera.fps), round(seconds * settings.camera.fps)
    heard, stop = [], threading.Event()
    with bench_harness(settings, inputs=()) as harness, ThreadPoolExecutor(1) as agent:
        driving = agent.submit(_drive, harness.system.settings, images, names, first + ticks, stop)
        try:
            while not driving.done():
                heard += harness.watch(0.5)[1]
        finally:
            stop.set()
        memory = [psutil.Process(child.popen.pid).memory_info() for child in harness.system.children.values()]
    trips = driving.result()[first:]
    latencies = [
        1000 * (when - each.captured) for when, each in heard if isinstance(each, Verdict) and each.frame >= first
    ]
    return GuardedRun(
        cameras=cameras,
        ticks=ticks,
        skipped_frames=cameras * ticks - len(latencies),
        unanswered_ticks=trips.count(None),
        verdict_ms=measured(latencies),
        round_trip_ms=measured([trip for trip in trips if trip is not None]),
        memory_mb=sum(each.rss - each.shared for each in memory) / 1e6,
    )


def _drive(
    settings: Settings, images: Sequence[Image], cameras: list[str], ticks: int, stop: threading.Event
) -> list[float | None]:
    """Plays the agent, and returns each tick's round trip in milliseconds, or None where it had no answer."""
    trips: list[float | None] = []
    fps, began = settings.camera.fps, time.monotonic()
    with Guard(settings.source.address, channels="bgr") as guard:
        for tick in range(ticks):
            if stop.wait(max(0.0, began + tick / fps - time.monotonic())):
                break
            shown = {name: images[(tick + 20 * place) % len(images)] for place, name in enumerate(cameras)}
            sent = time.monotonic()
            advice = guard.step(shown, steering=0.0, speed_mps=12.0, time=tick / fps)
            trips.append(None if NO_ANSWER in advice.reasons else 1000 * (time.monotonic() - sent))
    time.sleep(0.5)  # for the last verdicts to reach the subscriber
    return trips


def describe_guarded(speed: GuardedSpeed) -> list[str | Table]:
    """Returns the figures as text and a table."""
    one, many, bare = speed.runs[0], speed.runs[-1], speed.bare_verdict_ms.p50
    rows = [
        [
            run.cameras,
            run.ticks,
            run.skipped_frames,
            run.unanswered_ticks,
            *(
                f"{ms:.1f}"
                for ms in (run.verdict_ms.p50, run.verdict_ms.p99, run.round_trip_ms.p50, run.round_trip_ms.p99)
            ),
            f"{run.memory_mb:.0f}",
        ]
        for run in speed.runs
    ]
    header = ["cameras", "ticks", "skipped", "unanswered", "verdict p50", "p99", "round trip p50", "p99", "MB"]
    parts: list[str | Table] = [
        "Times are in milliseconds. The agent runs on the same cores.",
        table(header, rows),
        f"The bare verdict: {bare:.1f} ms. One camera's round trip is {one.round_trip_ms.p50 / bare:.2f} times that.",
    ]
    if many.cameras > 1:
        parts.append(f"Memory grows by {(many.memory_mb - one.memory_mb) / (many.cameras - 1):.1f} MB a camera.")
    return parts
