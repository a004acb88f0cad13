"""`collect`, `fit` and `replay`, as a user runs them. The fits are short, so they test the path and not the quality."""

import json
import signal

import cv2
import numpy as np
import pytest

from drivewatch.bundle import load_bundle
from drivewatch.drives import open_drives
from drivewatch.settings import CameraSettings
from support import cli, decoded, observe, shades, write_video

SMALL = CameraSettings(width=160, height=90, fps=20)


def verdicts_of(drive, bundle):
    return [json.loads(line) for line in cli("replay", drive, "--bundle", bundle, "--jsonl").stdout.splitlines()]


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collected")
    (folder / "small.toml").write_text("[camera]\nwidth = 160\nheight = 90\n[collect]\ndrives = 3\nseconds = 12\n")
    cli("collect", "--config", folder / "small.toml", "--out", folder / "drives")
    return folder


@pytest.fixture(scope="module")
def dusk(tmp_path_factory):
    episodes = [{"start_s": 2, "end_s": 4, "set": {"illumination": 0.15}}]
    return write_video(
        tmp_path_factory.mktemp("dusk") / "dusk.mp4", decoded(observe(SMALL, seconds=6, episodes=episodes))
    )


def test_collect_labels_every_frame_and_overwrites_nothing(collected):
    drives = open_drives([collected / "drives"])
    samples = [sample for drive in drives for sample in drive.samples()]
    assert (len(drives), len(samples)) == (3, 720)
    assert all(sample.steering is not None and sample.shift == [] and "rain" in sample.factors for sample in samples)
    again = cli("collect", "--config", collected / "small.toml", "--out", collected / "drives", ok=False)
    assert "already exists" in again.stderr


def test_collect_then_fit_then_replay_and_drive(collected, dusk, tmp_path):
    done = cli("fit", collected / "drives", "--controller", "--steps", 250, "--out", tmp_path / "bundle")
    assert "Training the β-VAE: 250/250" in done.stderr
    assert "2 an hour asked for" in done.stdout and "extrapolated" in done.stdout
    assert "95%" not in done.stdout and "e+0" not in done.stdout
    manifest = load_bundle(tmp_path / "bundle").manifest
    assert manifest.controller.held_out_error < 0.06
    assert "flipped" in manifest.steering.channels and "The steering monitor checks for" in done.stdout
    assert "time_of_day" in {channel.part_of for channel in manifest.scene.channels.values()}
    assert str(collected) not in (tmp_path / "bundle" / "manifest.json").read_text()

    verdicts = verdicts_of(dusk, tmp_path / "bundle")
    assert [verdict["frame"] for verdict in verdicts] == list(range(120))
    assert all("illumination" in verdict["reasons"] for verdict in verdicts[48:80])
    assert "alarm: " in cli("replay", dusk, "--bundle", tmp_path / "bundle").stdout
    scores = cli("evaluate", "--nominal-hours", 0.002, "--bundle", tmp_path / "bundle", "--json")
    assert json.loads(scores.stdout)["lane_keeping"]["kilometres"] > 0.03


def test_two_hundred_unlabelled_images_are_enough_and_a_seed_fixes_the_bundle(tmp_path):
    (tmp_path / "images").mkdir()
    for number, image in enumerate(decoded(observe(SMALL, seconds=10))):
        cv2.imwrite(str(tmp_path / "images" / f"{number}.png"), image)
    for name in ("a", "b"):
        cli("fit", tmp_path / "images", "--steps", 20, "--false-alarms-per-hour", 30, "--out", tmp_path / name)
    assert load_bundle(tmp_path / "a").manifest == load_bundle(tmp_path / "b").manifest
    assert load_bundle(tmp_path / "a").manifest.scene.false_alarms.budget_per_hour == 30
    (tmp_path / "images" / "0.png").unlink()
    assert "199 frames" in cli("fit", tmp_path / "images", "--out", tmp_path / "c", ok=False).stderr


def test_a_factor_of_the_users_own_is_nominal_within_its_labels_and_named_beyond_them(tmp_path):
    def wet(image, wetness):
        return np.vstack([image[:45], (image[45:] * (1 - 0.7 * wetness)).astype(np.uint8)])

    slow = CameraSettings(width=160, height=90, fps=5)
    labels, seen = 0.15 + 0.15 * np.sin(np.arange(500) / 3), decoded(observe(slow, seconds=112))
    write_video(tmp_path / "fit.mp4", list(map(wet, seen, labels)))
    (tmp_path / "fit.csv").write_text("frame,factor_wetness\n" + "".join(f"{n},{x}\n" for n, x in enumerate(labels)))
    cli("fit", tmp_path / "fit.mp4", "--steps", 400, "--out", tmp_path / "bundle")
    test = write_video(tmp_path / "test.mp4", list(map(wet, seen[500:], [0.3] * 30 + [1.0] * 30)))
    verdicts = verdicts_of(test, tmp_path / "bundle")
    assert not any(verdict["alarm"] for verdict in verdicts[:30])
    assert all("wetness" in verdict["reasons"] for verdict in verdicts[38:])


def test_an_example_teaches_any_name_and_a_mask_hides_a_region(collected, tmp_path):
    def dusty(image):
        return cv2.addWeighted(image, 0.6, np.full_like(image, (40, 120, 220)), 0.4, 0)

    def with_clock(image):
        image[:30, :70] = rng.integers(0, 255, 3)
        return image

    rng, here = np.random.default_rng(0), decoded(observe(SMALL, seconds=3))
    clip = write_video(tmp_path / "a=b.mp4", here[:20] + list(map(dusty, here[20:])))
    options = ("--example", f"Dust-Storm={clip}", "--mask", "0,0,0.44,0.34", "--steps", 800)
    assert "dust-storm from 40 frames" in cli("fit", collected / "drives", *options, "--out", tmp_path / "b").stdout
    there = decoded(observe(SMALL, seconds=6, layout=77, scenery="forest"))
    parts = [*map(with_clock, there[:40]), *map(dusty, there[40:80]), *(image // 5 for image in there[80:])]
    verdicts = verdicts_of(write_video(tmp_path / "test.mp4", parts), tmp_path / "b")
    assert not any(verdict["alarm"] for verdict in verdicts[:40])
    assert {tuple(verdict["reasons"]) for verdict in verdicts[46:80]} == {("dust-storm",)}
    assert {tuple(verdict["reasons"]) for verdict in verdicts[90:]} == {("illumination",)}


def test_unfit_examples_and_masks_are_refused_with_the_cause(collected, tmp_path):
    nominal = write_video(tmp_path / "nominal.mp4", decoded(observe(SMALL, seconds=1, layout=0)))
    for options, cause in [
        (("--example", nominal), "NAME=CLIP"),
        (("--example", f"a,b={nominal}"), "letters, digits"),
        (("--example", f"rain={collected / 'drives'}"), "both as a nominal drive and as an example"),
        (("--example", f"rain={nominal}", "--steps", 20), "look like the nominal drives"),
        (("--example", f"Frozen={nominal}"), "means something else"),
        (("--mask", "0,300,640,360"), "shares of the image"),
        (("--mask", "0,0,1,0.9"), "at most 60%"),
        (("--mask", "0,0,1,0.1", "--method", "paper"), "default method"),
    ]:
        assert cause in cli("fit", collected / "drives", *options, "--out", tmp_path / "b", ok=False).stderr
    assert not (tmp_path / "b").exists()


def test_the_papers_method_fits_and_runs_its_experiments(collected, tmp_path):
    cli("fit", collected / "drives", "--method", "paper", "--encoder-size", 32, "--steps", 20, "--out", tmp_path / "b")
    scene = load_bundle(tmp_path / "b").manifest.scene
    constants = {name: (channel.drift, channel.threshold) for name, channel in scene.channels.items()}
    assert constants == {"detector": (14, 100), "rain": (18, 130), "illumination": (18, 130), "time_of_day": (18, 130)}
    assert scene.window == 20
    assert len(scene.training["detector_units"]) == 9
    assert set(scene.training["rain_units"]) < set(scene.training["detector_units"])

    done = cli("paper", "--bundle", tmp_path / "b", "--config", collected / "small.toml", "--out", tmp_path)
    assert "91.1%" in done.stdout
    assert len(json.loads((tmp_path / "experiments-paper.json").read_text())["cases"]) == 4
    assert cv2.imread(str(tmp_path / "experiments-paper.png")).std() > 10


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_fit_leaves_nothing(start, collected, tmp_path, number):
    run = start("fit", collected / "drives", "--out", tmp_path / "out" / "bundle")
    run.says("Reading frames")
    run.popen.send_signal(number)
    assert run.wait() != 0
    assert not list((tmp_path / "out").iterdir())


def test_unfit_drives_are_refused_with_the_cause(tmp_path):
    wide, square = (write_video(tmp_path / f"{w}.mp4", shades(200, (w, 32))) for w in (64, 32))

    def refusal(*arguments):
        return cli("fit", *arguments, "--out", tmp_path / "bundle", ok=False).stderr

    assert "32.mp4, frame 0: the frame is 32x32" in refusal(wide, square)
    assert "needs steering labels" in refusal(wide, "--controller")
    assert "steering that varies" in refusal(wide, "--steering")
    (tmp_path / "64.csv").write_text("frame,shift\n150,rain\n")
    assert "frame 150 is labelled as a shift" in refusal(wide)
    assert not (tmp_path / "bundle").exists()
