"""What the live verdict is compared with: the least that any monitor could take, and the paper's pipeline."""

import itertools
import math
import multiprocessing
import time

import numpy as np
import zmq

from drivewatch.bundle import Bundle
from drivewatch.images import decode, resize
from drivewatch.messages import Frame
from drivewatch.settings import CameraSettings
from drivewatch_evaluation.latency import Percentiles
from drivewatch_monitor.scene.encoder import open_encoder
from drivewatch_monitor.scene.monitor import SceneMonitor
from drivewatch_monitor.stats.conformal import p_value
from drivewatch_services.bench.harness import free_ports, measured
from drivewatch_sim.autopilot import autopilot_drive
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Scenario

FLOOR_FRAMES, PAPER_FRAMES, LOCK_STEP_FRAMES = 150, 40, 200
HOPS = ("proxy", "monitor", "proxy", "gateway")


def sample_frames(width: int, height: int, count: int = 40) -> list[Frame]:
    """Returns the first frames of an autopilot drive in the embedded world, at this size."""
    world = EmbeddedWorld(Scenario(layout=1000, scenery="suburb"), CameraSettings(width=width, height=height, fps=20))
    return [observation.frame for observation in itertools.islice(autopilot_drive(world), count)]


def _hop(inlet_port: int, outlet_port: int, bundle: Bundle | None) -> None:
    """Forwards messages from one port to the next. Given a bundle, it forwards the encoder's scores of them."""
    context = zmq.Context()
    inlet, outlet = context.socket(zmq.PULL), context.socket(zmq.PUSH)
    inlet.bind(f"tcp://127.0.0.1:{inlet_port}")
    outlet.connect(f"tcp://127.0.0.1:{outlet_port}")
    if bundle is None:
        zmq.proxy(inlet, outlet)
        return
    encoder = open_encoder(bundle)
    while True:
        outlet.send(encoder(encoder.prepare(inlet.recv())).scores.tobytes())


def floor(bundle: Bundle, frames: list[Frame], fps: float) -> list[float]:
    """Measures the least possible latency of a verdict, in milliseconds for each frame.

    It times decoding, resizing and the bare ONNX calls, at the camera's pace, behind as many bare ZMQ hops as a live
    verdict takes.
    """
    ports, spawn = free_ports(len(HOPS) + 1), multiprocessing.get_context("spawn")
    hops = [
        spawn.Process(target=_hop, args=(*pair, bundle if name == "monitor" else None), daemon=True)
        for name, pair in zip(HOPS, itertools.pairwise(ports), strict=True)
    ]
    times = []
    with zmq.Context() as context, context.socket(zmq.PUSH) as first, context.socket(zmq.PULL) as last:
        first.linger, last.rcvtimeo = 0, 60_000
        first.connect(f"tcp://127.0.0.1:{ports[0]}")
        last.bind(f"tcp://127.0.0.1:{ports[-1]}")
        try:
            for hop in hops:
                hop.start()
            for frame in itertools.islice(itertools.cycle(frames), FLOOR_FRAMES + 10):
                began = time.monotonic()
                first.send(frame.jpeg)
                last.recv()
                times.append(1000 * (time.monotonic() - began))
                time.sleep(max(0.0, began + 1 / fps - time.monotonic()))
        finally:
            for hop in hops:
                hop.kill()
    return times[10:]


def papers_pipeline(frames: list[Frame]) -> Percentiles:
    """Times the paper's pipeline on these frames.

    That is the authors' 224×224 encoder in torch on one core, with three martingales by quadrature and no sockets. Its
    weights are random, which takes the same time as trained ones.
    """
    import torch
    from scipy.integrate import quad

    from drivewatch_monitor.training.scene.paper import WINDOW
    from drivewatch_monitor.training.scene.paper_vae import AUTHORS_SIZE, PaperVae
    from drivewatch_monitor.training.scene.vae import unit_kl

    torch.set_num_threads(1)
    vae, calibration = PaperVae(AUTHORS_SIZE, 30).eval(), np.sort(np.random.default_rng(0).exponential(0.01, 1000))
    windows, times = [[0.5] * WINDOW for _ in range(3)], []
    for frame in itertools.islice(itertools.cycle(frames), PAPER_FRAMES + 3):
        began = time.perf_counter()
        with torch.no_grad():
            kl = unit_kl(*vae(torch.from_numpy(resize(decode(frame.jpeg), (AUTHORS_SIZE, AUTHORS_SIZE)))[None]))[0]
        for window, score in zip(windows, (kl[:9].sum(), kl[0], kl[1]), strict=True):
            window[:] = [*window[1:], p_value(calibration, float(score))]
            quad(lambda epsilon, values=window: math.prod(epsilon * p ** (epsilon - 1) for p in values), 0, 1)
        times.append(1000 * (time.perf_counter() - began))
    return measured(times[3:])


def lock_step_ms(bundle: Bundle, frames: list[Frame]) -> float:
    """Returns the scene monitor's median time for a frame, with no sockets."""
    monitor, times = SceneMonitor(bundle), []
    for frame in itertools.islice(itertools.cycle(frames), LOCK_STEP_FRAMES):
        began = time.perf_counter()
        monitor.assess(frame)
        times.append(1000 * (time.perf_counter() - began))
    return float(np.median(times))
