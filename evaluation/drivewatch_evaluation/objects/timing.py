"""What each score costs, for both tasks together, beside the detector alone."""

import time
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from pydantic import BaseModel

from drivewatch.object_bundle import DETECTOR_MODEL, TASKS, ObjectBundle
from drivewatch.progress import ProgressBar
from drivewatch_evaluation.objects.scoring import Scorer
from drivewatch_monitor.objects.box_scorer import BoxScorer
from drivewatch_monitor.objects.detector import ObjectDetector, OnnxDetector
from drivewatch_monitor.objects.scores import COMBINED, SCORES
from drivewatch_monitor.training.objects.instrumented import PLAIN, InstrumentedDetector
from drivewatch_monitor.training.objects.tables import View

ROUNDS = 3
Job = Callable[[View], object]


class Timing(BaseModel):
    """The median time per image with a score, and for the detector alone, on one core."""

    engine: str
    ms: float
    detector_ms: float


def time_scores(scorer: Scorer, objects: ObjectBundle, views: list[View], track: ProgressBar) -> dict[str, Timing]:
    """Times each of the scorer's scores on these views.

    The combined score is timed as the service runs it: the bundle's own model, through to the flagged boxes.
    """
    detector, model = scorer.instrumented.detector, scorer.instrumented.model
    instrumented = InstrumentedDetector(detector, model, ())

    @cache
    def exported(parts: frozenset[str]) -> OnnxDetector:
        return OnnxDetector(detector, InstrumentedDetector(detector, model, parts).to_onnx(views[0].image))

    def job(name: str) -> Job:
        if name == COMBINED:
            shipped, box_scorer = OnnxDetector(detector, objects.files[DETECTOR_MODEL]), BoxScorer(objects, COMBINED)

            def run_combined(view: View) -> object:
                output = shipped.detect(view.image)
                return box_scorer.boxes(output), box_scorer.misses(output)

            return run_combined
        parts = frozenset(SCORES[name].source(scorer.fitted[task, name]) for task in TASKS) - {*PLAIN}
        engine: ObjectDetector = instrumented if SCORES[name].perturbs else exported(parts)

        def run_score(view: View) -> object:
            output = engine.detect(view.image)
            return [scorer.novelty(view, output, task, name) for task in TASKS]

        return run_score

    def detect_only(engine: ObjectDetector, view: View) -> object:
        return engine.detect(view.image).detections

    threads, timings = torch.get_num_threads(), {}
    torch.set_num_threads(1)
    try:
        for name in track(scorer.names, "Timing the scores", len(scorer.names)):
            perturbs = SCORES[name].perturbs
            jobs = job(name), partial(detect_only, instrumented if perturbs else exported(frozenset()))
            # The two jobs take turns, so that both meet the same load on the machine.
            times = [[_ms(each, view) for each in jobs] for view in views * (1 if perturbs else ROUNDS)]
            ms, detector_ms = np.median(times, axis=0)
            engine = f"torch, {instrumented.device.type}" if perturbs else "ONNX Runtime"
            timings[name] = Timing(engine=engine, ms=ms, detector_ms=detector_ms)
    finally:
        torch.set_num_threads(threads)
    return timings


def _ms(job: Job, view: View) -> float:
    began = time.perf_counter()
    job(view)
    return 1000 * (time.perf_counter() - began)
