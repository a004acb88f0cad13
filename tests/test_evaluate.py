import json

import pytest

from drivewatch.messages import Verdict
from drivewatch_evaluation.scoring import score_case, total
from support import cli, decoded, observe, write_video

NAMES = {".": [], "r": ["rain"], "f": ["fog"]}


def case(labels, alarms):
    """One letter a second."""
    verdicts = [Verdict(time=t, state="clear" if a == "." else "alarm", reasons=NAMES[a]) for t, a in enumerate(alarms)]
    return score_case("case", zip((NAMES[label] for label in labels), verdicts, strict=True))


def test_the_figures_of_a_case_worked_out_by_hand():
    scores = total([case("....rrrrrrrrrr......ffff", ".f....rrrrrrrrr....r..rr")])
    assert (scores.precision, scores.recall) == pytest.approx((10 / 13, 10 / 14))
    assert scores.f1 == pytest.approx(20 / 27)
    assert scores.cases[0].false_alarm_times == [1, 19]
    assert scores.nominal_hours * 3600 == pytest.approx(6)
    assert [(s.caught, s.delay_frames, s.recovery_frames) for s in scores.cases[0].shifts] == [
        (True, 2, 1),
        (False, None, None),
    ]
    assert scores.confusion == {"rain": {"rain": 1}, "fog": {"rain": 1}}


def test_an_alarm_that_never_clears_becomes_a_false_one():
    assert case("rr........", "rrrrrrrrrr").false_alarm_times == [5]


def test_a_monitor_that_is_stuck_in_alarm_exceeds_the_budget_and_catches_nothing():
    labels = ("." * 3600 + "r" * 10) * 3
    scores = total([case(labels, "r" * len(labels))], budget_per_hour=2)
    assert (scores.budget, scores.nominal_alarm_share, scores.caught, scores.median_delay_frames) == (
        "exceeded",
        1,
        0,
        None,
    )
    assert total([case("." * 10_800, "r" * 10_800)], 2).budget == "exceeded"


def test_the_budget_is_met_only_by_enough_judged_driving():
    assert [total([case("." * n, "." * n)], 2).budget for n in (600, 7200)] == ["undecided", "met"]
    blind = score_case("", [([], Verdict(time=time, state="unavailable")) for time in range(7200)])
    assert total([blind], 2).budget is None


def test_no_false_alarms_still_has_an_upper_bound_and_no_made_up_f1():
    scores = total([case("." * 3601, "." * 3601)])
    assert scores.false_alarms_per_hour_interval == pytest.approx((0, 3.689), abs=1e-3)
    assert scores.f1 is None


def test_evaluate_takes_labelled_videos_and_scenarios(tmp_path, defaults):
    dark = observe(seconds=5, episodes=[{"start_s": 1, "end_s": 3, "set": {"illumination": 0.3}}])
    video = write_video(tmp_path / "[red]dark.mp4", decoded(dark))
    arguments = ("evaluate", video, "paper-rain", "--bundle", defaults.bundle_path)
    assert "has no label" in cli(*arguments, ok=False).stderr
    assert "[red]dark.mp4: false alarm from 1." in cli(*arguments, "--nominal").stdout

    video.with_suffix(".csv").write_text("frame,shift\n" + "".join(f"{n},illumination\n" for n in range(20, 60)))
    scores = json.loads(cli(*arguments, "--nominal", "--json").stdout)["alarms"]
    assert scores["confusion"] == {"illumination": {"illumination": 1}, "rain": {"rain": 1}}
    assert (scores["caught"], scores["false_alarms"]) == (2, 0)
    assert scores["f1"] > 0.95
