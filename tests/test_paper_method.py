import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from drivewatch.models import Network
from drivewatch_monitor.training.export import to_onnx
from drivewatch_monitor.training.scene.disentanglement import detector_units, mutual_information_gap, reasoner_units
from drivewatch_monitor.training.scene.paper_vae import KlScorer, PaperVae
from drivewatch_monitor.training.scene.vae import unit_kl

RNG = np.random.default_rng(0)
RAIN, LIGHT = RNG.integers(3, size=(2, 3000))
PARTITIONS = {"rain": RAIN, "illumination": LIGHT}


def test_unit_kl_agrees_with_torch():
    mean, log_variance = torch.from_numpy(RNG.normal(size=(2, 50)))
    assert torch.allclose(
        unit_kl(mean, log_variance), kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1))
    )


def test_mig_is_one_for_a_unit_per_factor_and_zero_for_units_that_repeat_each_other():
    idle = RNG.normal(size=3000)
    assert mutual_information_gap(np.column_stack([RAIN, LIGHT, idle]), PARTITIONS) == pytest.approx(1, abs=0.02)
    assert mutual_information_gap(np.column_stack([RAIN, -RAIN, LIGHT, LIGHT]), PARTITIONS) == pytest.approx(
        0, abs=1e-9
    )


def test_units_are_chosen_by_information_and_by_variation_across_levels():
    kl = RNG.random((3000, 30)) * 0.1
    kl[:, 10:19] += 1
    kl[:, 12] += RAIN + 0.8 * LIGHT
    kl[:, 15] += 0.5 * LIGHT
    assert detector_units(kl) == list(range(10, 19))
    assert reasoner_units(kl, detector_units(kl), PARTITIONS) == {"rain": 12, "illumination": 15}


def test_size_224_is_the_authors_encoder():
    vae = PaperVae(224, 30)
    assert [layer.out_channels for layer in vae.encoder if isinstance(layer, torch.nn.Conv2d)] == [128, 64, 32, 16]
    assert [layer.out_features for layer in vae.encoder if isinstance(layer, torch.nn.Linear)] == [2048, 1000, 250, 60]
    assert vae.loss(torch.zeros((2, 224, 224, 3), dtype=torch.uint8), beta=1.4).isfinite()


def test_the_exported_scores_are_the_groups_summed_kl():
    vae, image = PaperVae(32, 5).eval(), RNG.integers(0, 255, (32, 32, 3), np.uint8)
    kl = unit_kl(*vae(torch.from_numpy(image[None])))[0].detach().numpy()
    scores = Network(to_onnx(KlScorer(vae, 5, [[0, 2, 4], [2]]), picture=image))(image)
    assert scores == pytest.approx([kl[::2].sum(), kl[2]], abs=1e-5)
