import numpy as np
import pytest

from drivewatch.errors import UserError
from drivewatch.images import resize
from drivewatch_monitor.scene.encoder import INPUT_SIZE
from drivewatch_monitor.scene.preprocessing import read_size
from drivewatch_monitor.training.footage import TrainingFrame
from drivewatch_monitor.training.scene.augmentation import LABELLED_SPAN, MILDEST, SYNTHETIC, make_sample, plan_factors


@pytest.mark.parametrize("size", [(32, 32), (160, 80), (1242, 375), (360, 640), (65, 33)], ids=str)
@pytest.mark.parametrize("brightest", [0, 255])
def test_every_overlay_works_on_any_camera_and_leaves_its_input_alone(size, brightest):
    rng = np.random.default_rng(0)
    image = resize(rng.integers(0, brightest + 1, (size[1], size[0], 3), np.uint8), read_size(size, INPUT_SIZE))
    original = image.copy()
    for factor in SYNTHETIC:
        for strength in np.linspace(0, 1, 25):
            shifted = factor.overlay(image, strength, rng)
            assert (shifted.shape, shifted.dtype) == (image.shape, np.uint8)
    for shifts in (0, 1, 2) * 30:
        shifted, targets = make_sample(TrainingFrame(image, None, {}), SYNTHETIC, rng, shifts)
        assert (shifted.shape, shifted.dtype) == (image.shape, np.uint8)
        assert min(1, shifts) <= (targets >= MILDEST).sum() <= shifts
    assert np.array_equal(image, original)


def test_labels_set_the_targets_of_built_in_and_users_factors():
    ranges = {"rain": (0, 0.4), "wet": (0, 2), "sun": (30, 70), "fog": (0, 0), "unlabelled": (0, 1)}
    factors = plan_factors(ranges, examples=["wet"])
    example = TrainingFrame(np.zeros((32, 64, 3), np.uint8), None, {"rain": 0.4, "wet": 1, "sun": 30, "fog": 0})
    _, targets = make_sample(example, factors, np.random.default_rng(0), 0)
    found = {factor.unit: target / LABELLED_SPAN for factor, target in zip(factors, targets, strict=True) if target}
    assert found == pytest.approx({"rain": 1, "wet+": 0.5, "sun-": 1, "unlabelled+": np.nan}, nan_ok=True)


@pytest.mark.parametrize("name", ["unknown", "frozen", "detector"])
def test_a_factor_cannot_take_a_name_that_means_something_else(name):
    with pytest.raises(UserError, match=name):
        plan_factors({name: (0, 1)})
