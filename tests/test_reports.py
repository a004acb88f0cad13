"""Triage, and the pages of `replay` and `evaluate`, in a real browser."""

import csv
import re
import shlex
import shutil
import subprocess
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from drivewatch.around_alarms import AroundAlarms
from drivewatch.bundle import save_bundle
from drivewatch.drives import drive_paths, open_drive
from drivewatch.errors import UserError
from drivewatch.messages import Frame, Verdict
from drivewatch.recording import RecordingWriter
from drivewatch.settings import load_settings
from drivewatch_evaluation.evaluate import evaluate
from drivewatch_evaluation.replay import replay_drives
from drivewatch_services.bench.batch import measure_batches
from drivewatch_services.live.recorder import Recorder
from support import COMMAND, cli, decoded, observe, write_video

MARKUP = "<img src=x onerror=alert(1)> it's $x"
FOG = {"start_s": 1, "end_s": 3, "set": {"fog": 0.5}}


@pytest.fixture(scope="module")
def foggy():
    return observe(seconds=5, episodes=[FOG])


@pytest.fixture(scope="module")
def night(tmp_path_factory, shipped, foggy):
    """A folder of drives, beside a bundle."""
    folder, images = tmp_path_factory.mktemp("night"), decoded(foggy)
    save_bundle(shipped, folder / "bundle")
    (folder / "drives" / "more").mkdir(parents=True)
    write_video(folder / "drives" / "a calm one.mp4", images[:19])
    write_video(folder / "drives" / "brief.mp4", images[:30])
    write_video(folder / "drives" / "more" / f"{MARKUP}.mp4", images)
    (folder / "drives" / "bad.mp4").write_text("no video")
    return folder


def opened(page, path):
    page.goto(path.as_uri())
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 100)")
    assert [each for each in page.fetched if not each.startswith("data:")] == [page.url]


def test_a_nights_drives_are_ranked_and_each_alarm_can_be_marked_as_fine(page, night, tmp_path):
    outputs = ("--report", tmp_path / "a.html", "--alarms", tmp_path / "a.csv")
    done = cli("replay", "drives", "--bundle", "bundle", *outputs, cwd=night, ok=False)
    assert "4 drives: 2 alarm, 1 unreadable, 1 clear" in done.stdout
    names = [f"drives/{name}.mp4" for name in (f"more/{MARKUP}", "brief", "bad", "a calm one")]
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row["drive"] for row in rows] == names
    assert [row["state"] for row in rows] == ["alarm", "alarm", "unreadable", "clear"]

    opened(page, tmp_path / "a.html")
    expect(page.locator("#bundle code")).to_have_text("bundle")
    expect(page.locator("#drives tbody a")).to_have_text(names)
    page.locator("#drives").get_by_role("button", name="Drive").click()
    expect(page.locator("#drives tbody a")).to_have_text(sorted(names))
    page.locator("#drives").get_by_role("button", name="Length").click()
    expect(page.locator("#drives tbody a")).to_have_text([names[place] for place in (0, 1, 3, 2)])
    expect(page.locator("#groups tbody tr")).to_have_text([re.compile(r"scene: fog\s*22")])
    page.locator("svg a rect").first.click()
    card = page.locator("article:target")
    expect(card.locator("h3")).to_contain_text("1. scene alarm: fog")
    expect(card.locator("figcaption")).to_have_text(
        ["nearest nominal frame", "when it began", "a second later", "where it is unfamiliar"]
    )

    line = card.locator("code").text_content()
    assert line == rows[0]["calibrate"]
    subprocess.run(line.replace("drivewatch", shlex.quote(COMMAND), 1), shell=True, cwd=night, check=True)
    assert replay_drives([night / names[0]], load_settings(bundle=night / "bundle-calibrated")).all_clear


def test_an_alarm_that_began_before_the_start_keeps_its_true_start(night):
    def replayed(start_s):
        settings = load_settings(bundle=night / "bundle", source={"start_s": start_s})
        return replay_drives([night / "drives" / "more"], settings).reports[0]

    whole, late, after = map(replayed, (0, 2, 4.5))
    assert [vars(each) for each in late.episodes] == [vars(each) for each in whole.episodes]
    assert late.frames == 60 and 20 <= late.alarmed_frames < 40 and not after.episodes


def test_runs_are_drawn_apart_and_a_lost_car_is_shown_before_it_vanished(page, tmp_path, foggy):
    lost = observe(seconds=3, traffic=0, lead_car=True, episodes=[{"start_s": 1.5, "set": {"camouflage": 1}}])
    with closing(RecordingWriter(tmp_path / "a.mcap", "embedded")) as writer:
        for run_id, observations in (("first", foggy[:50]), ("second", lost)):
            for each in observations:
                writer.write(
                    each.frame.model_copy(update={"run_id": run_id, "captured": each.frame.time + 10 * len(run_id)})
                )
    replay_drives([tmp_path / "a.mcap"], report=tmp_path / "a.html", monitors=["scene", "objects"])
    opened(page, tmp_path / "a.html")
    expect(page.locator("svg.plots")).to_have_count(2)
    for path in page.locator("path.cusum").all():
        xs = [int(x) for x in re.findall(r"[M ](\d+) \d+", path.get_attribute("d"))]
        assert xs == sorted(xs)
    card = page.locator("article", has_text="objects alarm: missed vehicle")
    expect(card.last.locator("figcaption")).to_have_text(
        ["before it vanished", "when it began", "a second later"][: card.last.locator("img").count()]
    )
    assert page.locator("code.command").count() == 0, "a stretch of time would stand for both runs"


def test_the_timeline_shows_a_gap_and_the_evidence_of_a_steering_alarm(page, tmp_path):
    with closing(RecordingWriter(tmp_path / "a.mcap", "embedded")) as writer:
        for frame in (each.frame for each in observe(seconds=5) if not 1 < each.frame.time < 2):
            steering = 0.8 if frame.time > 3 else frame.requested_steering
            writer.write(frame.model_copy(update={"requested_steering": steering, "captured": frame.time}))
    replay_drives([tmp_path / "a.mcap"], alarms=tmp_path / "b.csv", monitors=["scene"])
    assert ",incomplete," in (tmp_path / "b.csv").read_text()
    replay_drives([tmp_path / "a.mcap"], report=tmp_path / "a.html", monitors=["scene", "steering"])
    opened(page, tmp_path / "a.html")
    expect(page.locator("svg .gap title")).to_have_text(["No frames from 1.00 to 2.00 s"])
    expect(page.locator("svg text.name", has_text="disagreement")).to_have_count(1)
    expect(page.locator("svg text.name", has_text="flipped")).to_have_count(0)


MIXED = """
layout = 1000
scenery = "suburb"
seconds = 13
episodes = [
    { start_s = 1, end_s = 2, expect = ["rain"] },
    { start_s = 3, end_s = 5, set = { fog = 0.5 }, expect = ["blur"] },
    { start_s = 9, end_s = 10, set = { rain = 0.9 } },
    { start_s = 11.5, set = { rain = 0.9 }, expect = ["rain"] },
]
"""


def test_an_evaluation_says_which_is_which_compares_and_gates(page, night, tmp_path):
    (tmp_path / "mixed.toml").write_text(MIXED)
    shutil.copytree(night / "bundle", tmp_path / "other")
    gates = ("--least-f1", "0.1", "--most-false-alarms-per-hour", "2")
    command = [COMMAND, "evaluate", "mixed.toml", "--against", "other", *gates, "--report", "a.html"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 3 and re.fullmatch(r"A gate failed: .* an hour, over the most of 2\.\n", done.stderr)
    told = ("missed shift from 1.00", "expected blur; got fog", "false alarm from 9.")
    assert all(each in done.stdout for each in told) and re.search(r"Shifts caught +2 of 3 +2 of 3", done.stdout)

    opened(page, tmp_path / "a.html")
    assert page.locator("pre").count() == 0
    expect(page.locator("#figures tr", has_text="Median delay").locator(".value")).to_have_text(
        [re.compile("frames?$")] * 2
    )
    expect(page.locator("#confusion th[scope=col]")).to_have_text(["fog", "no alarm", "rain"])
    expect(page.locator("#confusion td.miss")).to_have_count(2)
    expect(page.locator("article .outcome")).to_have_text(["Missed shift.", "Wrong name.", "False alarm."])
    page.locator("#findings a").first.click()
    expect(page.locator("article:target")).to_contain_text("Expected: rain. Got: no alarm.")
    expect(page.locator("article:target img").first).to_be_visible()


def test_a_gate_passes_only_on_a_figure_that_was_measured_on_everything(night, foggy, tmp_path):
    def failed(*others, **gates):
        calm = [night / "drives" / "a calm one.mp4", *others]
        return evaluate(calm, load_settings(bundle=night / "bundle"), nominal=True, **gates).failed_gates

    assert failed(most_false_alarms_per_hour=0) == [] and "not measured" in failed(least_f1=0)[0]
    for number, each in enumerate(foggy[:9]):
        (tmp_path / f"{number}.jpg").write_bytes(each.frame.jpeg if number != 5 else b"")
    assert "1 unreadable images" in failed(tmp_path, most_false_alarms_per_hour=0)[0] and not failed(tmp_path)
    with pytest.raises(UserError, match="--least-f1"):
        failed(least_f1=float("nan"))


def test_the_footage_round_each_alarm_is_written_as_drives(night, tmp_path):
    settings, drives = load_settings(bundle=night / "bundle"), [night / "drives"]
    replayed = replay_drives(drives, settings, clips=tmp_path / "clips", frames=tmp_path / "frames", around=0.5)
    alarm = replayed.ranked[0].report.alarms()[0]
    for folder in (tmp_path / "clips", tmp_path / "frames"):
        _, long = drive_paths([folder])
        drive, rows = open_drive(long), list(csv.DictReader(long.with_suffix(".csv").read_text().splitlines()))
        assert [int(row["drive_frame"]) for row in rows] == list(range(alarm.first_frame - 10, alarm.last_frame + 11))
        assert [each.header.time for each in drive.samples()] == pytest.approx([n / 20 for n in range(len(rows))])
        assert (rows[9]["alarm"], rows[15]["alarm"], drive.notes) == ("", "fog", [])
    for folder, cause in ((tmp_path / "clips", "not an empty folder"), (night / "drives" / "clips", "next time")):
        with pytest.raises(UserError, match=cause):
            replay_drives(drives, settings, clips=folder)


@given(st.lists(st.booleans(), max_size=40), st.integers(0, 4))
def test_just_what_lies_near_an_alarm_is_kept(alarms, margin):
    around, stretches = AroundAlarms(margin), []
    for time, in_alarm in enumerate(alarms):
        items, begins = around.push(time, time, in_alarm)
        stretches += [[]] if begins else []
        if items:
            stretches[-1] += items
    near = [time for time in range(len(alarms)) if any(alarms[max(0, time - margin) : time + margin + 1])]
    assert [time for stretch in stretches for time in stretch] == near
    assert [stretch[0] for stretch in stretches] == [time for time in near if time - 1 not in near]


def test_a_live_recording_keeps_just_the_seconds_round_each_alarm(tmp_path):
    with closing(Recorder(tmp_path / "a.mcap", 100, around_s=1)) as recorder:
        for number in range(200):
            frame = Frame(run_id="a", frame=number, time=number / 10, jpeg=b"")
            verdict = Verdict(**frame.origin(), state="alarm" if number in (50, 150) else "clear")
            stalled = 50 < number < 90
            recorder.step([frame] if stalled else [frame, verdict], now=number)  # a slow simulator
    kept = [[each.header.frame for each in open_drive(tmp_path / name).samples()] for name in ("a.mcap", "a-2.mcap")]
    assert kept == [list(range(40, 101)), list(range(140, 162))] and len(list(tmp_path.iterdir())) == 2
    assert list((drive := open_drive(tmp_path / "a.mcap")).samples()) and not drive.notes


def test_the_batch_benchmark_replays_every_frame(defaults, monkeypatch):
    monkeypatch.setattr("drivewatch_services.bench.batch.DRIVE_S", 0.5)
    assert [(each.drives, each.frames) for each in measure_batches(defaults, 2)] == [(1, 20), (1, 10), (2, 20)]
