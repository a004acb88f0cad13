import numpy as np
import pytest

from drivewatch.drives.footage import Example
from drivewatch.errors import UserError
from drivewatch.images import resize
from drivewatch_monitor.scene.encoder import VIEW
from drivewatch_monitor.scene.training.augmentation import LABELLED_SPAN, MILDEST, SYNTHETIC, make_sample, plan_factors
from drivewatch_monitor.scene.view import canvas_size


@pytest.mark.parametrize("size", [(32, 32), (160, 80), (1242, 375), (360, 640), (65, 33)], ids=str)
@pytest.mark.parametrize("brightest", [0, 255])
def test_every_overlay_works_on_any_camera_and_leaves_its_input_alone(size, brightest):
    rng = np.random.default_rng(0)
    picture = resize(rng.integers(0, brightest + 1, (size[1], size[0], 3), np.uint8), canvas_size(size, VIEW))
    original = picture.copy()
    for factor in SYNTHETIC:
        for strength in np.linspace(0, 1, 25):
            shifted = factor.overlay(picture, strength, rng)
            assert (shifted.shape, shifted.dtype) == (picture.shape, np.uint8)
    for shifts in (0, 1, 2) * 30:
        shifted, targets = make_sample(Example(picture, None, {}), SYNTHETIC, rng, shifts)
        assert (shifted.shape, shifted.dtype) == (picture.shape, np.uint8)
        assert min(1, shifts) <= (targets >= MILDEST).sum() <= shifts
    assert np.array_equal(picture, original)


def test_labels_set_the_targets_of_built_in_and_users_factors():
    ranges = {"rain": (0, 0.4), "wet": (0, 2), "sun": (30, 70), "fog": (0, 0), "unlabelled": (0, 1)}
    factors = plan_factors(ranges, examples=["wet"])
    example = Example(np.zeros((32, 64, 3), np.uint8), None, {"rain": 0.4, "wet": 1, "sun": 30, "fog": 0})
    _, targets = make_sample(example, factors, np.random.default_rng(0), 0)
    found = {factor.unit: target / LABELLED_SPAN for factor, target in zip(factors, targets, strict=True) if target}
    assert found == pytest.approx({"rain": 1, "wet+": 0.5, "sun-": 1, "unlabelled+": np.nan}, nan_ok=True)


@pytest.mark.parametrize("name", ["unknown", "frozen", "detector"])
def test_a_factor_cannot_take_a_name_that_means_something_else(name):
    with pytest.raises(UserError, match=name):
        plan_factors({name: (0, 1)})
