"""The user's own detector: ONNX files in each layout, and plain boxes from a guard, from Python and from files."""

import json

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from drivewatch.drives import Sample
from drivewatch.errors import UserError
from drivewatch.messages import Detection
from drivewatch.object_bundle import FILES, ObjectBundle, load_objects, save_objects
from drivewatch.settings import load_settings
from drivewatch_evaluation.objects.evaluate import evaluate_boxes
from drivewatch_evaluation.objects.flag_rates import Rated, flag_rate
from drivewatch_guard import Guard
from drivewatch_monitor.api import BoxMonitor
from drivewatch_monitor.objects.checker import checker_for
from drivewatch_monitor.objects.user_detector import UserDetector
from drivewatch_pipeline.lockstep import LockStep, monitor_specs
from guard_support import external
from support import Subscriber, cli, decoded, eventually, observe

# One car at (200, 100, 300, 160) in a 640x360 image. In a padded 320x320 input its centre is (125, 135).
SHARES = [[[250 / 640, 130 / 360, 100 / 640, 60 / 360]]]
OUTPUTS = {
    "yolov5": [[[[125, 135, 50, 30, 1, 0, 0.9], [126, 135, 50, 30, 0.8, 0, 1]]]],
    "yolov8": [np.transpose([[[125, 135, 50, 30, 0, 0.9], [126, 135, 50, 30, 0, 0.8]]], (0, 2, 1))],
    "end-to-end": [[[[100, 120, 150, 150, 0.9, 1], [0, 0, 0, 0, 0, 0]]]],
    "detr": [np.log([[[0.001, 0.9, 0.099]]]), SHARES],
    "rt-detr": [[[[-9, np.log(9)]]], SHARES],
}
GHOST = ("car", 0.6, 60, 40, 130, 90)


def model_settings(folder, outputs, layout, **changes):
    """Saves a model that gives these outputs for any image."""
    names = [f"output{number}" for number in range(len(outputs))]
    values = [numpy_helper.from_array(np.array(each, np.float32)) for each in outputs]
    graph = helper.make_graph(
        [helper.make_node("Constant", [], [name], value=value) for name, value in zip(names, values, strict=True)],
        "detector",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, 320, 320])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names],
    )
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), folder / "a.onnx")
    objects = {"model": folder / "a.onnx", "layout": layout, "names": ["person", "car"]}
    return load_settings(objects=objects | changes)


@pytest.fixture(scope="module")
def drive():
    return observe(seconds=2, traffic=0, lead_car=True)


def true_rows(observation):
    return [("Car", 0.9, box.left, box.top, box.right, box.bottom) for box in observation.truth.boxes]


@pytest.mark.parametrize("layout", OUTPUTS)
def test_each_layout_gives_the_same_box_in_the_images_own_pixels(tmp_path, layout):
    (box,) = UserDetector(model_settings(tmp_path, OUTPUTS[layout], layout).objects)(np.zeros((360, 640, 3), np.uint8))
    assert box.label == "car"
    assert (box.confidence, box.left, box.top, box.right, box.bottom) == pytest.approx((0.9, 200, 100, 300, 160))


@pytest.mark.parametrize(("real", "stated"), [(a, b) for a in OUTPUTS for b in OUTPUTS if a != b])
def test_a_wrong_layout_is_refused_at_once(tmp_path, real, stated):
    with pytest.raises(UserError, match=f"does not work as '{stated}'"):
        UserDetector(model_settings(tmp_path, OUTPUTS[real], stated).objects)


def test_a_model_is_checked_in_a_drive_and_its_names_must_meet_the_bundles(tmp_path, drive):
    checker = checker_for(model_settings(tmp_path, [[[[30, 90, 65, 115, 0.6, 1]]]], "end-to-end"))
    *_, last = filter(None, (checker.assess(each.frame) for each in drive[:20]))
    assert last.reasons == ["false car", "missed vehicle"]
    with pytest.raises(UserError, match=r"objects\.aliases"):
        checker_for(model_settings(tmp_path, OUTPUTS["detr"], "detr", names=["a", "b"]))


def test_a_model_without_a_verifier_is_not_passed_over_in_silence(tmp_path, drive):
    settings = model_settings(tmp_path, OUTPUTS["detr"], "detr").model_copy(update={"bundle": str(tmp_path)})
    (verdict,) = LockStep(monitor_specs(settings, ["objects"])).verdicts(Sample(drive[0].frame))
    assert verdict.state == "starting" and "not been fitted" in verdict.problem


@pytest.mark.parametrize(
    ("boxes", "reasons"),
    [
        (true_rows, []),
        (lambda each: [("car", 0.9, a - 5, b - 5, c + 3, d + 2) for _, _, a, b, c, d in true_rows(each)], []),
        (lambda each: [*true_rows(each), ("kite", *GHOST[1:])], []),
        (lambda each: [*true_rows(each), GHOST], ["false car"]),
        (lambda each: [*true_rows(each), ("car", 1.0, *GHOST[2:])], ["false car"]),
        (lambda _: [], ["missed vehicle"]),
        (lambda _: [("car", 0.9, -1e4, 5, 1e4, 355)], ["missed vehicle"]),
    ],
    ids=[
        "right",
        "loose",
        "another class",
        "on no object",
        "sure, and on no object",
        "blind from the start",
        "one box over all",
    ],
)
def test_plain_boxes_raise_an_alarm_only_for_no_object_or_a_missed_one(defaults, drive, boxes, reasons):
    monitor = BoxMonitor(defaults.bundle_path, channels="bgr")
    *_, last = filter(None, map(monitor.judge, decoded(drive[:16]), map(boxes, drive)))
    assert (last.state, last.reasons) == ("alarm" if reasons else "clear", reasons)


@pytest.mark.parametrize(
    ("shape", "boxes", "cause"),
    [((360, 640), [], "blank"), ((8, 8), [], "tiny"), (None, [("car", 1, 0, 0, 1e300, 1e39)], "million pixels")],
)
def test_what_cannot_be_checked_is_not_clear(defaults, drive, shape, boxes, cause):
    image = np.full((*shape, 3), (9, 0, 200), np.uint8) if shape else decoded(drive[:1])[0]
    verdict = BoxMonitor(defaults.bundle_path, channels="bgr").judge(image, boxes)
    assert verdict.state == "unavailable" and cause in verdict.problem


@pytest.mark.parametrize(("least_support", "believed"), [(0, True), (1, False)])
def test_a_box_hides_a_miss_within_it_just_if_the_stated_threshold_believes_the_box(drive, least_support, believed):
    check = checker_for(load_settings(objects={"least_support": least_support})).models
    everything = Detection(label="car", confidence=1, left=0, top=0, right=640, bottom=360)
    checked = check.of_given(decoded(drive)[-1], [everything])
    assert checked.boxes[0].no_object != believed and bool(checked.misses) != believed


def test_boxes_are_checked_at_the_checkers_rate_and_at_once_in_a_new_drive(defaults, drive):
    monitor, (image,) = BoxMonitor(defaults.bundle_path, channels="bgr"), decoded(drive[:1])
    looked = [monitor.judge(image, [], time=time) is not None for time in (0, 0.05, 0.1, 0.15, 0.02)]
    monitor.reset()
    assert looked == [True, False, True, False, True] and monitor.judge(image, [], time=0.03)


def test_a_stored_bundle_without_a_verifier_checks_boxes_by_its_detector(defaults, drive, tmp_path):
    objects = load_objects(defaults.bundle_path)
    manifest = objects.manifest.model_copy(update={"verifier": None, "format_version": 1})
    save_objects(ObjectBundle(manifest, {name: objects.files[name] for name in FILES}), tmp_path)
    monitor = BoxMonitor(tmp_path, channels="bgr")
    *_, last = filter(None, (monitor.judge(image, [GHOST]) for image in decoded(drive[:16])))
    assert last.reasons == ["false car", "missed vehicle"] and last.boxes[0].support == pytest.approx(0.03)


@pytest.mark.parametrize(
    "row", [(2, 0.9, 1, 1, 5, 5), ("car", 90, 1, 1, 5, 5), ("car", 0.9, 9, 9, 5, 5), ("car", 1), 3]
)
def test_a_box_of_another_form_is_refused(defaults, drive, row):
    (image,) = decoded(drive[:1])
    with pytest.raises(ValueError, match="a box is"):
        BoxMonitor(defaults.bundle_path, channels="bgr").judge(image, [row])
    with Guard("ipc://@drivewatch-nobody", channels="bgr") as guard, pytest.raises(ValueError, match="a box is"):
        guard.step({"front": image}, boxes={"front": [row]})


def test_a_guards_boxes_are_checked_and_recorded_and_their_silence_is_not_clear(start, config, drive, tmp_path):
    address = external(config)
    config.write_text(config.read_text().replace('[objects]\nrun = "never"\n', ""))
    run, ticks = start("up", "--config", config, "--record", tmp_path / "a.mcap"), iter(range(10**6))
    run.says("Running: ")
    with Guard(address, channels="bgr", timeout_s=5) as guard, Subscriber(load_settings(config).bus.gateway) as gateway:

        def alarms_after_a_tick(boxes):
            guard.step({"front": drive[0].frame.jpeg}, time=next(ticks) / 20, boxes=boxes)
            return [alarm for topic, alarm in gateway.drain() if topic == "alarm.objects"]

        ghostly = {"front": [*true_rows(drive[0]), GHOST]}
        eventually(lambda: any(alarm["reasons"] == ["false car"] for alarm in alarms_after_a_tick(ghostly)))
        eventually(lambda: any("stopped sending boxes" in alarm["problem"] for alarm in alarms_after_a_tick(None)))
    run.end()
    assert (
        "objects alarm: false car" in cli("replay", tmp_path / "a.mcap", "--bundle", load_settings().bundle_path).stdout
    )


@pytest.mark.parametrize("form", ["coco", "yolo"])
def test_saved_boxes_are_evaluated_beside_a_moved_threshold(tmp_path, drive, form):
    data, results = tmp_path / "data", []
    for folder in (data, tmp_path / "yolo"):
        folder.mkdir()
    for number, each in enumerate(drive[::10]):
        (car,) = true_rows(each)
        (data / f"{number:04}.jpg").write_bytes(each.frame.jpeg)
        (data / f"{number:04}.txt").write_text("vehicle 0 0 0 {} {} {} {} 0 0 0 0 0 0 0".format(*car[2:]))
        lines = []
        for _, score, left, top, right, bottom in [("car", 0.95, *GHOST[2:])] if number % 2 else [car]:
            box = [left, top, right - left, bottom - top]
            results.append({"image_id": number, "category_id": 1, "bbox": box, "score": score})
            shares = np.divide([(left + right) / 2, (top + bottom) / 2, *box[2:]], (640, 360) * 2)
            lines.append(" ".join(map(str, [1, *shares, score])))
        (tmp_path / "yolo" / f"{number:04}.txt").write_text("\n".join(lines))
    (tmp_path / "coco").write_text(json.dumps(results))
    with pytest.raises(UserError, match=r"objects\.names"):
        evaluate_boxes([data], load_settings(), tmp_path / "out", boxes=tmp_path / form)
    settings = load_settings(objects={"names": ["person", "car"]})
    flagged = evaluate_boxes([data], settings, tmp_path / "out", boxes=tmp_path / form).flagged
    assert [(rate.errors, rate.checker.value) for rate in flagged.values()] == [(2, 1), (2, 1)]
    assert [rate.rival.value for rate in flagged.values()] == [0, 0]
    assert (tmp_path / "out" / "errors.csv").read_text().count("0001.jpg") == 2
    assert "find 2 of the 4" in (told := (tmp_path / "out" / "tables.txt").read_text()) and "inconclusive" in told
    one = {"image_id": 0, "category_id": 1, "bbox": [10, 10, 50, 50], "score": 0.9}
    for few, cause in (
        ([], "no results"),
        ([one | {"score": 0.02}], "as sure"),
        ([one | {"category_id": 0}], "classes"),
    ):
        (tmp_path / "few").write_text(json.dumps(few))
        with pytest.raises(UserError, match=cause):
            evaluate_boxes([data], settings, tmp_path / "none", boxes=tmp_path / "few")
    for bbox, cause in (([0.1, 0.1, 0.2, 0.2], "in pixels"), ([400, 200, 500, 300], "reach well past")):
        (tmp_path / "coco").write_text(json.dumps([each | {"bbox": bbox} for each in results]))
        with pytest.raises(UserError, match=cause):
            evaluate_boxes([data], settings, tmp_path / "bad", boxes=tmp_path / "coco")


@given(st.integers(0, 1000))
def test_the_threshold_allows_one_needless_flag_in_twenty_images(seed):
    rng = np.random.default_rng(seed)
    rated = [Rated(rng.random(rng.integers(3)), rng.random(rng.integers(1, 4))) for _ in range(40)]
    rate = flag_rate(rated, rated)
    errors, needless = (np.concatenate(column) for column in zip(*rated, strict=True))
    assert (needless > rate.threshold).sum() == 2
    assert rate.checker.value == pytest.approx((errors > rate.threshold).mean()) and rate.remaining_ratio.value == 1
