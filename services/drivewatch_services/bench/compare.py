"""`bench --against`: two bundles' time for a verdict, in turns, through each interface that users call."""

import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import av
import zmq
from pydantic import BaseModel
from rich.table import Table

from drivewatch.bus import Bus, open_socket
from drivewatch.errors import UserError
from drivewatch.images import Image, decode, size_of
from drivewatch.messages import Frame
from drivewatch.node import Sender
from drivewatch.settings import Settings
from drivewatch.topics import SCENE_MONITOR
from drivewatch_evaluation.replay import Replay, ReplayOptions
from drivewatch_evaluation.text import table
from drivewatch_monitor.api import Monitor
from drivewatch_pipeline.sources import simulator_bundle
from drivewatch_services.bench.harness import private
from drivewatch_services.bench.references import sample_frames
from drivewatch_services.live.system import System
from drivewatch_services.terminal import track

SIZES = ((640, 360), (1920, 1080))
FRAMES = 150
START_S = 60.0

Step = Callable[[int], object]
"""Gets the verdict for the frame of this number."""


class Comparison(BaseModel):
    """Two bundles' median time for a verdict, at one image size and through one interface."""

    size: str
    interface: str
    against_ms: float
    bundle_ms: float


def _medians_ms(steps: list[Step], pause_s: float = 0.0) -> list[float]:
    """Returns each step's median time. The steps take turns on each frame."""
    times: list[list[float]] = [[] for _ in steps]
    for number in range(FRAMES):
        for step, step_times in zip(steps, times, strict=True):
            time.sleep(pause_s)
            began = time.perf_counter()
            step(number)
            step_times.append(1000 * (time.perf_counter() - began))
    return [statistics.median(step_times) for step_times in times]


def _through_api(settings: Settings, images: list[Image]) -> Step:
    monitor = Monitor(settings.bundle_path, channels="bgr")
    return lambda number: monitor.judge(images[number], speed_mps=10)


def _through_replay(settings: Settings, video: Path) -> Step:
    named = settings.model_copy(update={"bundle": str(settings.bundle_path)})
    verdicts = Replay(video, video.name, named, ReplayOptions(monitors=[SCENE_MONITOR])).verdicts()
    return lambda _: next(verdicts).model_dump_json()


@contextmanager
def _through_bus(settings: Settings, frames: list[Frame]) -> Iterator[Step]:
    """Yields a step that publishes a frame, and waits until a subscriber has the verdict.

    The time covers the proxy, the monitor and the gateway.
    """
    settings, sender = private(settings), Sender("bench")
    with ExitStack() as stack:
        system = stack.enter_context(closing(System(settings, threading.Event())))
        system.start([], only=("proxy", "gateway", "scene-monitor"))
        bus, subscriber = stack.enter_context(closing(Bus(settings.bus, []))), stack.enter_context(open_socket(zmq.SUB))
        subscriber.subscribe("ood.verdict")
        subscriber.connect(settings.bus.gateway)

        def step(number: int) -> None:
            deadline = time.monotonic() + START_S
            while time.monotonic() < deadline:  # the first frame is sent again until every socket has joined
                frame = frames[number].model_copy(update={"captured": time.monotonic()})
                sender.sign(frame, 0.0)
                bus.publish(frame)
                if subscriber.poll(1000):
                    subscriber.recv_multipart()
                    return
            raise UserError("the scene monitor did not answer")

        yield step


def bare_verdicts_ms(settings: Settings, frames: list[Frame]) -> list[float]:
    """Returns the time from publishing each frame to having its verdict, at the camera's rate and with no guard."""
    times = []
    with _through_bus(settings, frames) as step:
        for number in range(len(frames)):
            time.sleep(1 / settings.camera.fps)
            began = time.perf_counter()
            step(number)
            times.append(1000 * (time.perf_counter() - began))
    return times[1:]  # the first waits for the sockets to join


def _write_video(path: Path, images: list[Image]) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 20, options={"preset": "veryfast"})
        stream.width, stream.height = size_of(images[0])
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


def compare_bundles(settings: Settings, against: Path) -> list[Comparison]:
    """Times the settings' bundle and the bundle at `against`, at each size and through each interface."""
    both = [settings.model_copy(update={"bundle": str(against.absolute())}), settings]
    for each in both:
        simulator_bundle(each)
    comparisons = []
    for width, height in track(SIZES, "Timing verdicts", len(SIZES)):
        frames = sample_frames(width, height, FRAMES)
        images = [decode(frame.jpeg) for frame in frames]
        with ExitStack() as stack:
            medians = {"bus": _medians_ms([stack.enter_context(_through_bus(each, frames)) for each in both], 0.02)}
        with tempfile.TemporaryDirectory() as folder:
            video = _write_video(Path(folder) / "drive.mp4", images)
            medians["replay"] = _medians_ms([_through_replay(each, video) for each in both])
        medians["Monitor.judge"] = _medians_ms([_through_api(each, images) for each in both])
        comparisons += [
            Comparison(size=f"{width}x{height}", interface=name, against_ms=theirs, bundle_ms=ours)
            for name, (theirs, ours) in medians.items()
        ]
    return comparisons


def describe_comparisons(comparisons: list[Comparison]) -> list[str | Table]:
    """Returns the comparisons as a caption and a table."""
    rows = []
    for each in comparisons:
        figures = (each.against_ms, each.bundle_ms, each.bundle_ms / each.against_ms)
        rows.append([each.size, each.interface, *(f"{figure:.2f}" for figure in figures)])
    return [
        "Median milliseconds for a verdict. Replay includes decoding an H.264 video.",
        table(["frames", "through", "--against", "--bundle", "ratio"], rows),
    ]
