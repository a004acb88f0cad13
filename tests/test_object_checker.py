"""The object checker as users meet it: the shipped detector in drives, and `objects fit` and `evaluate`."""

import csv
import json
import shutil
from itertools import groupby

import cv2
import numpy as np
import pytest
import torch
from torchvision import models

from drivewatch.bundle import load_bundle, save_bundle
from drivewatch.drives import Sample
from drivewatch.errors import UserError
from drivewatch.messages import Box, CheckedBox, Frame, MissedBox, MonitorVerdict, ObjectAlarm, ObjectVerdict
from drivewatch.monitoring import MonitorNode
from drivewatch.object_bundle import load_objects
from drivewatch.settings import CameraSettings, load_settings
from drivewatch_evaluation.objects.alarms import ObjectAlarms, score_object_alarms
from drivewatch_evaluation.objects.evaluate import evaluate_objects
from drivewatch_evaluation.objects.fit_track_score import examples_in, passes_of
from drivewatch_evaluation.results import Evaluation
from drivewatch_evaluation.tables import describe_driving
from drivewatch_evaluation.text import as_text
from drivewatch_monitor.objects.boxes import as_array, iou
from drivewatch_monitor.objects.checker import checker_for
from drivewatch_monitor.objects.following import Follower, Pass
from drivewatch_monitor.objects.image_check import Checked
from drivewatch_monitor.objects.lost import LostObject, LostObjects
from drivewatch_monitor.objects.scores import SCORES
from drivewatch_monitor.objects.track_score import WEIGHTS, signs_among, signs_of, track_score
from drivewatch_monitor.objects.tracks import Tracker
from drivewatch_pipeline.lockstep import LockStep, monitor_specs
from drivewatch_sim.scenario import Scenario
from support import Subscriber, cli, eventually, observe

LOST = {"traffic": 0, "lead_car": True, "episodes": [{"start_s": 5, "end_s": 7, "set": {"camouflage": 1.0}}]}
SOON_LOST = LOST | {"episodes": [{"start_s": 1, "set": {"camouflage": 1.0}}]}


def checked(settings, observations):
    checker = checker_for(settings)
    return [(verdict, each.truth) for each in observations if (verdict := checker.assess(each.frame))]


def test_nominal_traffic_is_found_at_its_own_rate_and_raises_no_alarm(defaults):
    seen = checked(defaults, observe(seconds=15, traffic=10, lead_car=True, scenery="suburb"))
    assert len(seen) == 150 and {verdict.state for verdict, _ in seen[6:]} == {"clear"}
    near = [
        iou(as_array([box]), as_array(verdict.boxes)).max(initial=0)
        for verdict, truth in seen
        for box in truth.boxes
        if box.bottom - box.top > 12
    ]
    assert len(near) > 100 and sum(overlap > 0.5 for overlap in near) > 0.9 * len(near)


@pytest.fixture(scope="module")
def oncoming_traffic():
    return observe(CameraSettings(width=640, height=360, fps=10), seconds=30, layout=1003, seed=3, traffic=10)


@pytest.mark.parametrize(
    "steps", [[5], [7], [10], [15], [4, 13, 8], [1] * 7 + [12]], ids=lambda steps: f"every {steps} frames"
)
def test_cars_that_pass_between_slow_or_stalled_passes_raise_no_alarm(defaults, oncoming_traffic, steps):
    taken = np.cumsum(np.resize(steps, len(oncoming_traffic)))
    seen = checked(defaults, [oncoming_traffic[number] for number in taken if number < len(oncoming_traffic)])
    assert any(verdict.boxes for verdict, _ in seen) and not any(verdict.alarm for verdict, _ in seen)


def test_a_loss_that_ends_with_the_blindness_begins_no_alarm_after_it(defaults):
    checker, states = checker_for(defaults), []
    for each in observe(seconds=3.5, **LOST | {"episodes": [{"start_s": 1, "end_s": 2.5, "set": {"camouflage": 1}}]}):
        blind = 1 <= each.frame.time < 2.5
        checker.hear(
            MonitorVerdict(monitor="scene", state="alarm" if blind else "clear", reasons=["occlusion"] * blind)
        )
        if verdict := checker.assess(each.frame):
            states.append(verdict.state)
    assert [state for state, _ in groupby(states)] == ["starting", "clear", "unavailable", "clear"]


def test_a_car_that_the_detector_loses_raises_the_alarm_where_the_car_is(defaults):
    seen = checked(defaults, observe(seconds=9, **LOST))
    assert not any(verdict.alarm for verdict, _ in seen[:53] + seen[76:])
    for verdict, truth in seen[57:65]:
        assert verdict.alarm and iou(as_array(verdict.misses), as_array(truth.boxes)).max() > 0.2


def test_a_lost_car_stays_suspected_and_a_blinded_detector_is_unavailable(defaults):
    episodes = [{"start_s": 2, "end_s": 9, "set": {"camouflage": 1}}, {"start_s": 11, "set": {"illumination": 0.02}}]
    runner = LockStep(monitor_specs(defaults, ["scene", "objects"]))
    drive = observe(seconds=13, traffic=0, lead_car=True, episodes=episodes)
    seen = [v for each in drive for v in runner.verdicts(Sample(each.frame)) if v.monitor == "objects"]
    assert {v.state for v in seen if 2.7 < v.time < 9} == {"alarm"} and seen[105].state == "clear"
    assert all(v.state == "unavailable" and "illumination" in v.problem for v in seen if v.time > 11.7)


@pytest.mark.parametrize(
    ("ego_mps", "growth", "least_s", "most_s", "given_up"),
    [(10, 0, 29.9, 30.2, "car"), (0, 0, 1, 3, ""), (10, 0.5, 1, 3, ""), (10, -0.3, 2, 5, "")],
    ids=["keeps pace", "the ego stops", "it comes nearer", "it pulls away"],
)
def test_a_lost_object_leaves_by_the_egos_motion_and_its_own(ego_mps, growth, least_s, most_s, given_up):
    tracker, lost = Tracker(1), LostObjects()
    for step in range(-10, 1):
        half = 12 * np.exp(growth * step / 10)
        edges = {"left": 320 - half, "top": 180 - half, "right": 320 + half, "bottom": 180 + half}
        tracker.update([CheckedBox(label="car", confidence=1, doubt=0, flagged=False, **edges)], step / 10)
    lost.objects.append(LostObject.of(tracker.tracks[0], 10, (640, 360)))
    kept = [lost.update([], step / 10, 0.1, ego_mps, lambda box: box.bottom - box.top > 12) for step in range(1, 400)]
    assert least_s < sum(map(bool, kept)) / 10 < most_s and lost.given_up == given_up


def test_evaluate_scores_object_alarms_against_the_true_boxes(defaults, tmp_path):
    episode = "[[episodes]]\nstart_s = 2\nset = { camouflage = 1 }"
    (tmp_path / "a.toml").write_text(f"layout = 5000\nseconds = 4\ntraffic = 0\nlead_car = true\n{episode}")
    figures = json.loads(cli("evaluate", tmp_path / "a.toml", "--objects", "--json").stdout)["objects"]
    assert [figures[name] for name in ("lost_cars", "caught", "alarms", "false_alarms")] == [1, 1, 1, 0]
    car = Box(label="vehicle", left=300, top=150, right=340, bottom=180)
    passes = [(ObjectVerdict(time=n / 10, state="clear"), [car]) for n in range(15)]
    passes += [
        (ObjectVerdict(time=n / 10, state="alarm", fired=["missed box"], reasons=["missed van"]), [])
        for n in range(20, 25)
    ]
    passes += [(ObjectVerdict(time=n / 10, state="unavailable"), []) for n in range(25, 50)]
    scored = score_object_alarms(passes, defaults)
    assert (scored.lost_cars, scored.caught, scored.false_alarms, scored.false_alarm_s) == (1, 0, 1, 0.5)
    assert scored.unreported == ["0.0 to 1.4 s"] and scored.needless == ["from 2.0 s: missed van"]
    both = ObjectAlarms.total([scored, scored])
    text = as_text(describe_driving(Evaluation.model_construct(objects=both, lane_keeping=None, safety=None)))
    assert text.count("False object alarm: from 2.0 s") == 2 and "unavailable for 5.0 s (50% of" in text


def test_a_loss_of_one_look_is_shown_but_is_no_alarm(defaults):
    blink = LOST | {"episodes": [{"start_s": 5, "end_s": 5.1, "set": {"camouflage": 1.0}}]}
    seen = [verdict for verdict, _ in checked(defaults, observe(seconds=6.5, **blink))]
    assert seen[50].misses[0].cause == "vanished" and not any(verdict.alarm for verdict in seen)


def test_a_box_that_was_always_on_no_object_is_not_missed_when_it_goes():
    settings = load_settings(objects={"least_support": 1, "miss_confidence": 1})
    seen = [verdict for verdict, _ in checked(settings, observe(seconds=2, **SOON_LOST))]
    assert seen[8].boxes[0].no_object and not seen[15].boxes
    assert not any(miss.cause == "vanished" for verdict in seen for miss in verdict.misses)


def test_a_loose_box_of_the_bundles_detector_is_flagged_and_raises_no_alarm(defaults):
    checker = checker_for(defaults)
    checker.models.box_scorer.fitted["fp"]["calibration"] = np.full(100, -np.inf)
    *_, last = filter(None, (checker.assess(each.frame) for each in observe(seconds=0.9, **SOON_LOST)))
    assert (last.state, last.boxes[0].flagged, last.boxes[0].no_object) == ("clear", True, False)


def test_the_track_score_trusts_what_is_supported_in_full_view_and_keeps_a_steady_car():
    def score(question, support, hidden=False):
        tracker, box = (
            Tracker(3),
            CheckedBox(label="car", left=300, top=150, right=340, bottom=180, confidence=1, doubt=0, flagged=False),
        )
        for step in range(15):
            tracker.update([box], step / 10, [support])
        (track,), now = tracker.tracks, (1.4, 0.1, (640, 360), 0.035)
        others = [track] if hidden else []
        return track_score(question, signs_of(track, *now) if question == "real" else signs_among(track, others, *now))

    assert score("real", 0.9) > 0 > score("real", 0.2)
    assert score("missed", 0.7) > 0 > score("missed", 0.7, hidden=True)
    assert score("lost", 0.9) > 0


@pytest.mark.parametrize(
    "changes", [{"support": 0.3, "no_object": True}, {"top": 173, "support": 0.4}], ids=["doubtful", "small"]
)
def test_a_glimpse_does_not_end_the_suspicion_of_a_lost_car(defaults, changes):
    follower, edges = Follower(defaults.objects), {"label": "car", "left": 300, "top": 150, "right": 340, "bottom": 185}
    sure = CheckedBox(confidence=1, doubt=0, flagged=False, support=0.99, **edges)
    glimpse = sure.model_copy(update=changes)
    for step, boxes in enumerate([[sure]] * 10 + [[], [glimpse]] + [[]] * 5):
        doubts = follower.follow(Checked(boxes, [], []), Pass(step / 10, 0.1, (640, 360), 10), scored=True)
        assert len(doubts.missed) == (step >= 10 and not boxes)


def test_a_lost_object_follows_the_verifier_through_the_picture():
    tracker, lost = Tracker(1), LostObjects()
    edges = {"top": 150, "bottom": 190, "label": "car", "doubt": 1}
    tracker.update([CheckedBox(left=300, right=360, confidence=1, flagged=False, **edges)], 0)
    lost.objects.append(LostObject.of(tracker.tracks[0], 10, (640, 360)))
    for step in range(1, 31):
        seen = MissedBox(left=300 - 10 * step, right=360 - 10 * step, cause="proposal", **edges)
        lost.follow([seen], step / 10, 10, (640, 360))
        misses = lost.update([], step / 10, 0.1, 10, lambda box: box.left > 15)
        assert [round(box.left) for box in misses] == ([seen.left] if seen.left > 15 else [])


def test_it_is_starting_until_its_detector_is_there_and_unavailable_on_junk(defaults, tmp_path):
    checker = checker_for(load_settings(bundle=tmp_path, objects={"run": "always"}))
    frames = [each.frame for each in observe(seconds=3)]
    assert {checker.assess(frame).state for frame in frames[:30:2]} == {"starting"}
    shutil.copytree(defaults.bundle_path / "objects", tmp_path / "objects")
    assert [checker.assess(frame).state for frame in frames[30::2]][::7] == ["starting", "clear", "clear"]
    outbox = MonitorNode(lambda _: checker).step([Frame(frame=99, time=9, jpeg=b"junk")], 0)
    assert [message.state for message in outbox] == ["unavailable"] * 2 and isinstance(outbox[1], ObjectAlarm)


@pytest.mark.parametrize("name", [*SCORES, "best"])
def test_each_score_without_a_gradient_runs_live(name):
    settings = load_settings(objects={"score": name})
    if name == "best" or SCORES[name].perturbs:
        with pytest.raises(UserError, match=r"no score 'best'|needs gradients"):
            checker_for(settings)
    else:
        ((verdict, _),) = checked(settings, observe(seconds=0.01, lead_car=True))
        assert verdict.boxes and all(0 <= box.doubt < 1 for box in verdict.boxes)


def test_live_the_alarm_reaches_subscribers_and_replays(start, config, tmp_path):
    with Subscriber(load_settings(config).bus.gateway) as subscriber:
        run = start("up", "--config", config, "--scenario", "lost-car", "--record", tmp_path / "a.mcap")
        missed = eventually(lambda: subscriber.next("alarm.objects", alarm=True)["missed_boxes"])
        subscriber.next("alarm.objects", state="clear")
        run.popen.terminate()
        assert run.wait() == 0 and missed[0]["label"] == "vehicle"
    assert "objects ALARM: missed vehicle" in run.output and "car slowed" not in run.output
    assert "objects alarm: missed vehicle" in cli("replay", tmp_path / "a.mcap").stdout


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Two small sets in KITTI's layout."""
    folder = tmp_path_factory.mktemp("labelled")
    for name, seed in (("train", 1), ("val", 2)):
        (folder / name).mkdir()
        camera = CameraSettings(width=256, height=96, fps=2)
        for each in observe(camera, seconds=16 // seed, seed=seed, traffic=12, lead_car=True, speed_mps=3):
            (folder / name / f"{each.frame.frame}.jpg").write_bytes(each.frame.jpeg)
            lines = (f"Car 0 0 0 {b.left} {b.top} {b.right} {b.bottom} 0 0 0 0 0 0 0\n" for b in each.truth.boxes)
            (folder / name / f"{each.frame.frame}.txt").write_text("".join(lines))
    return folder


def test_fit_then_evaluate_writes_the_thesis_tables(labelled, shipped, tmp_path):
    bundle, out = tmp_path / "bundle", tmp_path / "out"
    done = cli(
        "objects", "fit", labelled / "train", "--out", bundle, "--steps", 150, "--views", 30, "--verifier-steps", 40
    )
    assert "can be flagged" in done.stdout.replace("\n", " "), "eight held-out images cannot support a rate of 0.05"
    assert "no scene monitor" in cli("replay", labelled / "val", "--bundle", bundle, ok=False).stderr
    save_bundle(shipped, bundle)
    save_bundle(shipped, bundle, replace=True)
    assert load_bundle(bundle) and list(load_objects(bundle).manifest.scores) == list(SCORES)
    assert (
        "already holds an object detector"
        in cli("objects", "fit", labelled / "train", "--out", bundle, ok=False).stderr
    )

    done = cli("objects", "evaluate", labelled, "--bundle", bundle, "--out", out)
    assert "left out 32 images that the bundle was fitted or tuned on" in done.stderr
    assert "Inconclusive" in done.stdout and ".863 / .827" in (out / "tables.txt").read_text()
    figures = json.loads((out / "figures.json").read_text())
    assert figures["images"] == 16 and figures["detector_ap"]["ap_0.5"]["value"] > 0.2
    assert load_objects(bundle).manifest.verifier.steps == 40 and "At the threshold in force" in done.stdout
    assert sum(figures["false_positive_kinds"].values()) == figures["tasks"]["fp"]["errors"]
    errors = list(csv.DictReader((out / "errors.csv").read_text().splitlines()))
    counts = [sum(row["error"] == error for row in errors) for error in ("false", "missed")]
    assert counts == [figures["tasks"]["fp"]["errors"], figures["objects_missed"]]
    assert all(row["image"].endswith(".jpg") for row in errors) and (out / "likely-label-errors.csv").exists()
    assert set(figures["timings"]) == set(figures["tasks"]["fn"]["scores"]) == set(SCORES)
    assert all(
        cv2.imread(str(out / f"{name}.png")) is not None for name in ("risk-coverage", "false-boxes", "missed-boxes")
    )
    assert (
        "is not an empty folder"
        in cli("objects", "evaluate", labelled, "--bundle", bundle, "--out", out, ok=False).stderr
    )


def test_evaluating_joins_the_labels_names_to_the_detectors_classes(labelled, defaults, tmp_path):
    def evaluated(classes):
        return evaluate_objects([labelled / "val"], defaults.bundle_path, tmp_path, classes=classes, scores=["softmax"])

    for classes, cause in (("", "the labels name Car"), ("bus=car", "no class 'bus'")):
        with pytest.raises(UserError, match=cause):
            evaluated(classes)
    figures = evaluated("vehicle=car")
    assert figures.objects > figures.objects_missed


def test_a_score_that_the_users_detector_cannot_support_is_refused_with_the_reason(labelled, tmp_path):
    name = "fasterrcnn_mobilenet_v3_large_320_fpn"
    torch.manual_seed(0)
    torch.save(
        models.get_model(name, weights=None, weights_backbone=None, num_classes=2).state_dict(), tmp_path / "a.pth"
    )
    fit = ("objects", "fit", labelled / "train", "--model", name, "--checkpoint", tmp_path / "a.pth", "--views", 4)
    assert "no dropout layers" in cli(*fit, "--out", tmp_path / "b", "--scores", "entropy", ok=False).stderr
    cli(*fit, "--out", tmp_path / "b", "--scores", "combined", "--verifier-steps", 0)
    with pytest.raises(UserError, match="no dropout layers"):
        checker_for(load_settings(bundle=tmp_path / "b", objects={"score": "entropy"}))
    assert checked(load_settings(bundle=tmp_path / "b"), observe(seconds=0.01))[0][0].state == "starting"


def test_the_track_score_is_learnt_from_the_signs_that_a_drive_weighs(defaults):
    episodes = [{"start_s": 1, "set": {"camouflage": 1.0}}]
    scenario = Scenario.model_validate({"traffic": 0, "lead_car": True, "seconds": 1.8, "episodes": episodes})
    examples = list(examples_in(passes_of(defaults, scenario, reckless=False), defaults))
    weights = json.loads(WEIGHTS.read_text())
    assert {("real", True), ("lost", True)} <= {(question, answer) for question, _, answer in examples}
    assert all({"bias", *signs} == weights[question].keys() for question, signs, _ in examples)
