"""The opened-up Faster R-CNN: against torchvision's own answers, ONNX Runtime and pytorch-ood."""

import argparse

import numpy as np
import pytest
import torch
from torchvision import models

from drivewatch.errors import UserError
from drivewatch.messages import Box
from drivewatch.object_bundle import DETECTOR_MODEL, load_objects
from drivewatch.settings import load_settings
from drivewatch_evaluation.objects.scoring import Scorer
from drivewatch_monitor.objects.boxes import as_array
from drivewatch_monitor.objects.detector import OnnxDetector
from drivewatch_monitor.objects.detector_output import DetectorOutput, softmax
from drivewatch_monitor.objects.scores import SCORES
from drivewatch_monitor.objects.signals import signals
from drivewatch_monitor.training.datasets.image import LabelledImage
from drivewatch_monitor.training.objects import networks, outcomes
from drivewatch_monitor.training.objects.assessor import assessor_inputs
from drivewatch_monitor.training.objects.augmentation import reframe
from drivewatch_monitor.training.objects.detector import adopt_detector, train_detector
from drivewatch_monitor.training.objects.hooks import capture_outputs
from drivewatch_monitor.training.objects.instrumented import InstrumentedDetector, as_input
from drivewatch_monitor.training.objects.perturbation import perturbed_novelty
from drivewatch_monitor.training.objects.truth import TrueBoxes
from support import decoded, observe, silently

MOBILENET = "fasterrcnn_mobilenet_v3_large_320_fpn"
VEHICLE = {"vehicle": ["vehicle", "car"]}


@pytest.fixture(scope="module")
def objects(defaults):
    return load_objects(defaults.bundle_path)


@pytest.fixture(scope="module")
def instrumented(objects):
    return Scorer(objects, [], load_settings().objects).instrumented


@pytest.fixture(scope="module")
def street():
    return observe(seconds=0.01, traffic=8, lead_car=True)[0]


@pytest.mark.parametrize("rows", [360, 250])
def test_onnx_and_torch_agree_on_every_output_at_any_size(objects, instrumented, street, rows):
    image = decoded([street])[0][:rows]
    ours, theirs = (
        OnnxDetector(instrumented.detector, objects.files[DETECTOR_MODEL]).detect(image),
        instrumented.detect(image),
    )
    assert len(ours.detections) and ours.detections.tolist() == theirs.detections.tolist()
    for part in ours.parts:  # the lesser proposals are near ties, which the two may order otherwise
        assert ours[part][:10] == pytest.approx(theirs[part][:10], abs=5e-3), part


def test_its_detections_are_torchvisions_own(instrumented, street):
    (image,) = decoded([street])
    instrumented.model.roi_heads.score_thresh, instrumented.model.roi_heads.nms_thresh = 0.5, 0.3
    (theirs,), output = instrumented.model([as_input(torch.from_numpy(image))]), instrumented.detect(image)
    assert output.regions("fp") == pytest.approx(theirs["boxes"].numpy(), abs=1e-3)
    assert output.confidence[output.detections] == pytest.approx(theirs["scores"].numpy())


def test_the_assessor_prefers_a_true_box_to_one_that_fits_badly(instrumented, street):
    true = torch.from_numpy(as_array([max(street.truth.boxes, key=lambda box: box.bottom - box.top)]))
    moves = torch.tensor([(0, 0, 0, 0), (0.4, 0, 0.4, 0), (0, 0.5, 0, 0), (-0.3, -0.3, 0.3, 0.3), (3, 0, 3, 0)])
    with capture_outputs(assessor_inputs(instrumented.model)) as maps:
        instrumented.detect(decoded([street])[0])
    logits = instrumented.model.assessor(maps, [true + moves * (true[:, 2:] - true[:, :2]).repeat(1, 2)])
    assert (logits[:, 0] > 0).tolist() == [True, False, False, False, False] and logits[:, 1].argmin() == 4


def test_a_stored_small_detector_without_an_assessor_is_scored_by_its_second_look(instrumented, street):
    state = {key: value for key, value in instrumented.model.state_dict().items() if not key.startswith("assessor.")}
    (image,) = decoded([street])
    without, whole = (
        InstrumentedDetector(instrumented.detector, networks.restore("small", state)).detect(image),
        instrumented.detect(image),
    )
    assert without.regions("fp") == pytest.approx(whole.regions("fp"))
    assert (signals(without, "fp").shape[1], signals(whole, "fp").shape[1]) == (20, 6)


def test_odin_equals_pytorch_ood(instrumented, street):
    from pytorch_ood.detector import ODIN

    (image,) = decoded([street])
    output = instrumented.detect(image)
    row = int(np.abs(output.confidence - 0.5).argmin())
    single = DetectorOutput(
        output.detector, output.size, output.scale, {name: part[row : row + 1] for name, part in output.parts.items()}
    )

    class Classifier(torch.nn.Module):
        def forward(self, pixels):
            return instrumented.classify(pixels[0], torch.from_numpy(single["proposals"]))["logits"]

    task = "fp" if single.chosen[0] else "fn"
    plain, nudged = perturbed_novelty(instrumented, image, single, task, SCORES["odin"], {}, [0, 0.0004])
    theirs = ODIN(Classifier(), eps=0.0004, temperature=1.0).predict(as_input(torch.from_numpy(image))[None])
    assert -1 / (1 + np.exp(nudged[0])) == pytest.approx(float(theirs), abs=1e-4)
    assert nudged[0] < plain[0] == pytest.approx(SCORES["softmax"](single, task, {})[0], abs=1e-4)


def test_the_protocol_by_hand(instrumented):
    car, van, blind = (0, 0, 100, 100), (200, 0, 300, 100), (400, 0, 500, 100)
    regions = np.array(
        [car, (0, 60, 100, 160), van, (600, 0, 700, 100), blind, (0, 0, 100, 80), (0, 0, 100, 60)], np.float32
    )
    logits = np.array([[0, 9 - n] for n in range(5)] + [[1, 0]] * 2, np.float32)
    output = DetectorOutput(
        instrumented.detector, (800, 200), np.ones(2), {"proposals": regions, "boxes": regions, "logits": logits}
    )
    labels = [
        Box(label=label, **dict(zip(("left", "top", "right", "bottom"), edges, strict=True)))
        for label, edges in (("CAR", car), ("van", van), ("DontCare", blind))
    ]
    truth, rng = TrueBoxes.of(labels, VEHICLE), np.random.default_rng(0)
    false, missed = (outcomes.outcomes(output, task, truth, rng) for task in ("fp", "fn"))
    assert false.wrong.tolist() == [False, True, True, True, True] and false.counted.tolist() == [True] * 4 + [False]
    assert outcomes.false_positive_kinds(output, truth)[1:4].tolist() == ["near miss", "look-alike", "background"]
    assert missed.wrong.tolist() == [True, False]
    kept = np.mean([outcomes.outcomes(output, "fn", truth, rng).sampled for _ in range(2000)], axis=0)
    assert kept == pytest.approx([1, 0.05], abs=0.015)


@pytest.mark.parametrize("seed", range(20))
def test_a_reframed_box_stays_on_its_object(seed):
    image = np.zeros((100, 200, 3), np.uint8)
    image[30:60, 40:90] = 255
    truth = TrueBoxes.of([Box(label="car", left=40, top=30, right=90, bottom=60)], VEHICLE)
    window, moved = reframe(image, truth, (120, 80), np.random.default_rng(seed))
    down, across = np.nonzero(window[..., 0] > 127)
    for box in moved.boxes:
        assert box == pytest.approx([across.min(), down.min(), across.max() + 1, down.max() + 1], abs=1.01)


def test_the_thesis_vgg16_has_its_dropout_head(instrumented, street):
    detector = instrumented.detector.model_copy(update={"architecture": "vgg16", "short_side": 64})
    output = InstrumentedDetector(detector, networks.build("vgg16", 2)).detect(decoded([street])[0])
    assert output["features"].shape[1] == output["fc"].shape[1] == 4096 and output["rpn"].shape[1] == 512
    assert output["dropout"].shape[1:] == (10, 2) and softmax(output["dropout"]).std(1).min() > 0


def test_training_takes_several_classes_and_images_without_objects(street):
    person = Box(label="person", left=20, top=150, right=40, bottom=200)
    images = [LabelledImage("a", street.frame.jpeg, boxes) for boxes in ([], [*street.truth.boxes, person])]
    detector, model = train_detector("small", images, VEHICLE | {"person": ["person"]}, 21, 0, silently)
    assert InstrumentedDetector(detector, model).detect(decoded([street])[0])["logits"].shape[1] == 3


@pytest.fixture(scope="module")
def state():
    torch.manual_seed(0)
    return models.get_model(MOBILENET, weights=None, weights_backbone=None).state_dict()


def test_a_checkpoint_loads_as_training_scripts_save_it(state, tmp_path, street):
    wrapped = {
        "model": {f"module.{key}": value for key, value in state.items()},
        "args": argparse.Namespace(),
        "epoch": 3,
    }
    torch.save(wrapped, tmp_path / "model.pth")
    detector, model = adopt_detector(MOBILENET, tmp_path / "model.pth", [], VEHICLE)
    assert (detector.outputs[3], detector.outputs.count(0), detector.short_side) == (0, 1, 320)
    assert all(torch.equal(value, state[key]) for key, value in model.state_dict().items())
    with pytest.raises(UserError, match="not those of a fasterrcnn_resnet50_fpn"):
        adopt_detector("fasterrcnn_resnet50_fpn", tmp_path / "model.pth", [], VEHICLE)
    with pytest.raises(UserError, match="no class for the labels' tank"):
        adopt_detector(MOBILENET, tmp_path / "model.pth", [], {"tank": ["tank"]})

    model.rpn.score_thresh = 0.99  # an image without a single proposal is ordinary
    instrumented, (image,) = InstrumentedDetector(detector, model), decoded([street])
    for output in (instrumented.detect(image), OnnxDetector(detector, instrumented.to_onnx(image)).detect(image)):
        assert len(output["logits"]) == len(output.detections) == 0
        assert SCORES["softmax"](output, "fn", {}).shape == (0,)


def test_coco_models_come_by_name_from_torchvisions_cache(state, tmp_path, monkeypatch):
    (tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    torch.save(
        state, tmp_path / "hub" / "checkpoints" / models.get_model_weights(MOBILENET).DEFAULT.url.rpartition("/")[2]
    )
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    detector, _ = adopt_detector(MOBILENET, None, [], {"vehicle": ["car", "truck"]})
    assert [index for index, found in enumerate(detector.outputs) if found == 0] == [3, 8]


def test_code_in_a_checkpoint_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"model": Trap()}, tmp_path / "trap.pth")
    torch.save({"weight": torch.ones(1)}, tmp_path / "other.pth")
    (tmp_path / "empty.pth").touch()
    for name, cause in (("trap", "could run code"), ("other", "does not hold a torchvision"), ("empty", "damaged")):
        with pytest.raises(UserError, match=cause):
            networks.read_checkpoint(tmp_path / f"{name}.pth")
    assert not (tmp_path / "sprung").exists()
