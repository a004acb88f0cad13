"""`make track-score`: learning the score over tracks, from a detector's real errors in embedded drives."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from drivewatch.arrays import Array
from drivewatch.images import decode
from drivewatch.messages import Box, Detection
from drivewatch.object_bundle import load_objects
from drivewatch.settings import Settings, load_settings
from drivewatch_evaluation.objects.flag_rates import ON_OBJECT_IOU
from drivewatch_monitor.objects.boxes import as_array, iou, named_edges
from drivewatch_monitor.objects.following import Follower, Pass, matters
from drivewatch_monitor.objects.image_check import Checked, ImageCheck
from drivewatch_monitor.objects.track_score import WEIGHTS, Question, signs_among, signs_of
from drivewatch_monitor.training.objects.outcomes import TOUCHING_IOU
from drivewatch_pipeline.workers import workers_at
from drivewatch_sim.autopilot import autopilot_drive
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Conditions, Episode, Scenario, nominal_scenario

FIRST_SEED, DRIVES, DRIVE_S = 90_000, 20, 45
TROUBLES = {"camouflage": (0.8, 1.0), "fog": (0.3, 0.8), "rain": (0.4, 1.0), "illumination": (0.15, 0.5)}
RECKLESS_BOXES = 8
"""In every other drive the detector gives this many boxes, however unsure it is, so that many lie on no object."""
YES_WEIGHTS: dict[Question, float] = {"real": 1.0, "missed": 1.0, "lost": 8.0}
"""Of all yeses together, against all noes. To give up a car that is still there is the worst mistake."""
INVERSE_PENALTY = 0.1
LATER_PASSES = 5


class Seen(NamedTuple):
    """One pass of a drive, with its true boxes."""

    now: Pass
    checked: Checked
    truth: list[Box]


def troubled_scenario(settings: Settings, seed: int) -> Scenario:
    """Returns a nominal drive in dense traffic, with a few seconds of trouble for the detector in every nine."""
    collect, rng = settings.collect.model_copy(update={"seed": 0, "seconds": DRIVE_S}), np.random.default_rng(seed)
    scenario = nominal_scenario(collect, seed)
    for start_s in range(4, DRIVE_S, 9):
        name = "camouflage" if rng.random() < 0.5 else str(rng.choice(list(TROUBLES)))
        trouble = Conditions.model_validate({name: rng.uniform(*TROUBLES[name])})
        scenario.episodes.append(Episode(start_s=start_s, end_s=start_s + rng.uniform(1.5, 4), set=trouble))
    return scenario.model_copy(update={"traffic": int(rng.integers(6, 13)), "lead_car": rng.random() < 0.5})


def passes_of(settings: Settings, scenario: Scenario, reckless: bool) -> list[Seen]:
    """Drives a scenario, and checks each image by itself."""
    check, passes = ImageCheck(load_objects(settings.bundle_path), settings.objects), []
    camera = settings.camera.model_copy(update={"fps": settings.objects.rate_hz})
    for each in autopilot_drive(EmbeddedWorld(scenario, camera)):
        assert each.truth
        output = check.detector.detect(image := decode(each.frame.jpeg))
        if reckless:
            faint = [
                Detection(label=check.names[0], confidence=output.confidence[row], **named_edges(output["boxes"][row]))
                for row in output.best(output.confidence >= 0)[:RECKLESS_BOXES]
            ]
            checked = check.of_given(image, faint)
        else:
            checked = check.of_own(image, output)
        now = Pass(each.frame.time, 1 / camera.fps, (camera.width, camera.height), each.frame.speed_mps or 0.0)
        passes.append(Seen(now, checked, each.truth.boxes or []))
    return passes


def _undetected(seen: Seen, settings: Settings) -> Array:
    """Returns the true boxes of a pass that the detector lacks, and that could raise an alarm."""
    cars = as_array(car for car in seen.truth if matters(car, seen.now.size, settings.objects))
    return np.asarray(cars[iou(cars, as_array(seen.checked.boxes)).max(1, initial=0) < ON_OBJECT_IOU])


def examples_in(passes: Sequence[Seen], settings: Settings) -> Iterator[tuple[Question, dict[str, float], bool]]:
    """Yields the signs of a drive's tracks, each with the true answer."""
    follower, least_height = Follower(settings.objects), settings.objects.least_height
    for seen, later in zip(passes, passes[LATER_PASSES:], strict=False):
        (now, checked, truth), before = seen, follower.passed_at
        follower.follow(checked, now, scored=False)
        present = follower.boxes.seen_at(now.time)
        for track in present:
            overlap = iou(track.edges[None], as_array(truth)).max(initial=0)
            if matters(track.box, now.size, settings.objects) and not TOUCHING_IOU <= overlap < ON_OBJECT_IOU:
                yield "real", signs_of(track, *now[:3], least_height), overlap >= ON_OBJECT_IOU
        for proposal in follower.proposals.seen_at(now.time):
            if proposal.box in checked.misses and matters(proposal.box, now.size, settings.objects):
                overlap = iou(proposal.edges[None], _undetected(seen, settings)).max(initial=0)
                yield "missed", signs_among(proposal, present, *now[:3], least_height), overlap >= ON_OBJECT_IOU
        for track in follower.boxes.seen_at(before):
            place = track.expected(later.now.time)[None]
            is_found_again = iou(place, as_array(later.checked.boxes)).max(initial=0) > ON_OBJECT_IOU
            if follower.was_established(track, now) and not is_found_again:
                overlap = iou(place, _undetected(later, settings)).max(initial=0)
                yield "lost", signs_among(track, present, *now[:3], least_height), overlap > 0


def fit_weights(drives: Sequence[Sequence[Seen]], settings: Settings) -> dict[Question, dict[str, float]]:
    """Fits a logistic regression for each question. How often an answer occurs in these drives has no part in it."""
    examples = [example for passes in drives for example in examples_in(passes, settings)]
    weights: dict[Question, dict[str, float]] = {}
    for question in dict.fromkeys(question for question, _, _ in examples):
        signs, answers = zip(*((each, answer) for asked, each, answer in examples if asked == question), strict=True)
        yes_weight = YES_WEIGHTS[question] * (len(answers) - sum(answers)) / sum(answers)
        model = LogisticRegression(C=INVERSE_PENALTY, class_weight={False: 1, True: yes_weight})
        model.fit([list(each.values()) for each in signs], answers)
        named = {"bias": model.intercept_[0], **dict(zip(signs[0], model.coef_[0], strict=True))}
        weights[question] = {name: round(float(weight), 3) for name, weight in named.items()}
    return weights


def main() -> None:
    settings, seeds = load_settings(), range(FIRST_SEED, FIRST_SEED + DRIVES)
    with workers_at(None) as workers:
        jobs = [partial(passes_of, settings, troubled_scenario(settings, seed), seed % 2 == 1) for seed in seeds]
        drives = workers.run(jobs, "Driving")
    WEIGHTS.write_text(json.dumps(fit_weights(drives, settings), indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
