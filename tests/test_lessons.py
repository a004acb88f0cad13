import numpy as np
import pytest
import torch

from drivewatch.drives.footage import Example
from drivewatch.errors import UserError
from drivewatch_monitor.scene.training.lessons import LABELLED_SPAN, MILDEST, SYNTHETIC, exercise, plan_lessons
from drivewatch_monitor.scene.training.vae import Moments
from drivewatch_monitor.scene.view import canvas, view


@pytest.mark.parametrize("size", [(32, 32), (160, 80), (1242, 375), (360, 640), (65, 33)], ids=str)
@pytest.mark.parametrize("brightest", [0, 255])
def test_every_overlay_works_on_any_camera_and_leaves_its_input_alone(size, brightest):
    rng = np.random.default_rng(0)
    picture = canvas(rng.integers(0, brightest + 1, (size[1], size[0], 3), np.uint8))
    original = picture.copy()
    for lesson in SYNTHETIC:
        for strength in np.linspace(0, 1, 15):
            shifted = lesson.overlay(picture, strength, rng)
            assert (shifted.shape, shifted.dtype) == (picture.shape, np.uint8)
    for shifts in (0, 1, 2) * 10:
        shifted, targets = exercise(Example(picture, None, {}), list(SYNTHETIC), rng, shifts)
        assert view(shifted, (128, 64), "default").shape == (64, 128, 5)
        assert min(1, shifts) <= (targets >= MILDEST).sum() <= shifts
    assert np.array_equal(picture, original)


def test_labels_set_the_targets_of_built_in_and_users_factors():
    lessons = plan_lessons({"rain": (0, 0.4), "wet": (0, 2), "sun": (30, 70), "fog": (0, 0), "unlabelled": (0, 1)})
    example = Example(np.zeros((32, 64, 3), np.uint8), None, {"rain": 0.4, "wet": 1, "sun": 30, "fog": 0})
    _, targets = exercise(example, lessons, np.random.default_rng(0), 0)
    found = {lesson.unit: target / LABELLED_SPAN for lesson, target in zip(lessons, targets, strict=True) if target}
    assert found == pytest.approx({"rain": 1, "wet+": 0.5, "sun-": 1, "unlabelled+": np.nan}, nan_ok=True)


def test_a_factor_cannot_take_a_name_that_means_something_else():
    with pytest.raises(UserError, match="unknown"):
        plan_lessons({"unknown": (0, 1)})


def test_the_fused_backward_pass_is_the_true_gradient():
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(Moments.apply, torch.randn(2, 2, 5, 3, dtype=torch.float64, requires_grad=True))
