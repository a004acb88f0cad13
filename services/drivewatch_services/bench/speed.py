"""The speed benchmark as a whole, and the tables of both benchmarks."""

from importlib.util import find_spec

from pydantic import BaseModel
from rich.table import Table

from drivewatch.settings import Settings
from drivewatch_evaluation.latency import Percentiles
from drivewatch_evaluation.text import formatted, table
from drivewatch_pipeline.sources import simulator_bundle
from drivewatch_services.bench import references
from drivewatch_services.bench.faults import Fault
from drivewatch_services.bench.harness import measured
from drivewatch_services.bench.live import Live, measure_live

SCALES = (1, 2, 3)


class Speed(BaseModel):
    """The live system's figures, with the reference timings that they are compared with."""

    live: Live
    floor_ms: Percentiles
    paper_ms: Percentiles | None
    lock_step_ms: dict[str, float]


def measure_speed(settings: Settings, seconds: float) -> Speed:
    """Measures the live system for `seconds`, and times the references."""
    bundle, camera = simulator_bundle(settings), settings.camera
    frames = references.sample_frames(camera.width, camera.height)
    floor_before = references.floor(bundle, frames, camera.fps)  # and after, since a shared machine's pace drifts
    live = measure_live(settings, seconds)
    sizes = [
        (camera.width * scale, camera.height * scale) for scale in SCALES if camera.width * scale <= 1920 or scale == 1
    ]
    return Speed(
        live=live,
        floor_ms=measured(floor_before + references.floor(bundle, frames, camera.fps)),
        lock_step_ms={
            f"{w}x{h}": references.lock_step_ms(bundle, references.sample_frames(w, h, 10)) for w, h in sizes
        },
        paper_ms=references.papers_pipeline(frames) if find_spec("torch") else None,
    )


def describe_speed(speed: Speed) -> list[str | Table]:
    """Returns the paragraphs and the table that present the speed benchmark."""
    live, rows = speed.live, []
    for name, each in live.services.items():
        latency = [f"{each.latency_ms.p50:.1f}", f"{each.latency_ms.p99:.1f}"] if each.latency_ms else ["", ""]
        cpu = [f"{each.cpu_percent:.1f}", formatted(each.idle_cpu_percent, ".1f")]
        memory = [f"{each.peak_mb:.0f}", f"{each.early_mb:.1f} to {each.final_mb:.1f}"]
        rows.append([name, f"{each.ready_s:.1f}", *latency, *cpu, *memory])
    verdict, floor = live.services["scene-monitor"].latency_ms, speed.floor_ms.p50
    against_floor = f"The floor: {floor:.2f} ms."
    paper = "The paper's pipeline is timed only with the `train` extra."
    if speed.paper_ms:
        ratio = f", {speed.paper_ms.p50 / verdict.p50:.1f} times the verdict's p50" if verdict else ""
        paper = f"The paper's pipeline: {speed.paper_ms.p50:.1f} ms{ratio}."
    if verdict:
        against_floor += f" The verdict's p50 is {verdict.p50 / floor:.2f} times that."
    unmeasured = [
        f"NOT MEASURED: {name} gave {each.answers} of the 2 answers that a latency needs, so the others ran without "
        "its load, and its alarms are not counted. Give more --seconds, raise its rate, or free the cores."
        for name, each in live.services.items()
        if each.answers is not None and each.latency_ms is None
    ]
    return [
        f"{live.frames} frames in {live.seconds:.0f} s; the scene monitor skipped {live.skipped}. Latency runs from a "
        "frame's publication to a subscriber's receipt of the verdict, or to the publication of steering and command.",
        table(["service", "ready s", "p50 ms", "p99 ms", "CPU %", "idle CPU %", "peak MB", "heap MB"], rows),
        *unmeasured,
        f"Commands within the tick: {live.commands_within_tick:.2%} of frames.",
        against_floor,
        paper,
        "The scene monitor alone: "
        + ", ".join(f"{ms:.2f} ms at {size}" for size, ms in speed.lock_step_ms.items())
        + ".",
        f"Shifts caught: {live.shifts_caught} of {live.shifts}. False alarms: {live.false_alarms}. "
        f"Lane departures: {live.lane_departures}. Object alarms: {live.object_alarms}. "
        f"Health alarm messages: {live.health_alarms}.",
    ]


def describe_faults(faults: list[Fault]) -> list[str | Table]:
    """Returns the results of fault injection as a caption and a table."""
    rows = [
        [
            each.service,
            each.signal,
            formatted(each.braking_s, ".2f"),
            formatted(each.reported_s, ".2f"),
            each.reported_as,
            formatted(each.driving_again_s, ".1f"),
        ]
        for each in faults
    ]
    return [
        "Seconds after the signal. A dash under braking: the car drove on, or stood still with its bridge.",
        table(["service", "signal", "braking", "reported", "as", "restarted and driving"], rows),
    ]
