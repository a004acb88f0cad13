"""The safety trial: what it draws, how it counts, and users' own scenarios in closed loop."""

import json

import pytest

from drivewatch.errors import UserError
from drivewatch.settings import load_settings
from drivewatch_evaluation.evaluate import evaluate
from drivewatch_evaluation.results import Evaluation
from drivewatch_evaluation.safety.plan import KINDS, plan
from drivewatch_evaluation.safety.totals import total
from drivewatch_evaluation.safety.trials import Outcome, Trial
from drivewatch_evaluation.tables import describe
from drivewatch_evaluation.text import as_text
from drivewatch_pipeline.lockstep import drive
from drivewatch_sim.lag import Lag
from drivewatch_sim.scenario import Scenario
from support import cli


def trial(kind, departure_s=None, alarm_s=None, stops=1):
    alarms = [] if alarm_s is None else [(alarm_s, departure_s or 60)]
    off = Outcome(departure_s=departure_s, alarm_s=alarm_s, alarms=alarms, distance_m=100)
    return Trial(kind=kind, seed=0, off=off, on=Outcome(stops=stops, distance_m=10))


def test_the_figures_of_trials_worked_out_by_hand():
    rains = [trial("rain"), trial("rain", stops=0)]
    found = total([trial("fog", 9, 7.5), trial("mirrored", 9), *rains, trial("nominal", alarm_s=3)])
    assert (found.departures_off, found.prevented, found.preceded_by_alarm, found.median_warning_s) == (2, 2, 1, 1.5)
    assert (found.survivable, found.needless_stops, found.survivable_distance_kept) == (2, 1, 0.1)
    assert (found.nominal_stops, found.nominal_distance_kept) == (1, 0.1)
    assert found.prevented_interval == pytest.approx((0.025**0.5, 1))
    assert found.f3 == pytest.approx({1: 10 / 20, 2: 10 / 20, 3: 0})
    assert (found.by_cause["weather"].scenarios, found.by_kind["mirrored"].prevented) == (3, 1)
    text = as_text(describe(Evaluation(budget_per_hour=2, alarms=None, lane_keeping=None, safety=found)))
    assert "1 of 2 (1% to 99%)" in text and "10.0%" in text


def test_without_departures_no_sentence_has_a_blank_figure():
    text = as_text(
        describe(Evaluation(budget_per_hour=2, alarms=None, lane_keeping=None, safety=total([trial("rain")])))
    )
    assert "preceded" not in text and "nominal" not in text


def test_every_kind_is_drawn_at_mild_and_at_severe_strengths(defaults):
    planned = plan(defaults, 30 * len(KINDS), first_seed=0)
    assert len({each.scenario.layout for each in planned}) == len(planned)
    for kind in KINDS:
        severities = [each.severity for each in planned if each.kind == kind]
        assert min(severities) < 0.25 and max(severities) > 0.75


def test_a_growing_lag_repeats_values_and_one_that_ends_jumps_to_the_newest():
    lag = Lag(fps=10)
    assert [lag.delayed(n, 0.2 if 2 <= n < 6 else 0) for n in range(7)] == [0, 1, 1, 1, 2, 3, 6]


def test_a_command_takes_effect_a_frame_late_and_off_is_on_until_an_alarm(defaults):
    off, on = (list(drive(Scenario(layout=5000, seconds=1), defaults, supervised)) for supervised in (False, True))
    assert [tick.frame.applied_steering for tick in on[2:]] == [tick.command.steering for tick in on[:-2]]
    assert [tick.truth for tick in on] == [tick.truth for tick in off]


def test_users_scenarios_are_driven_off_and_on_and_collisions_are_counted(tmp_path):
    parked = ", ".join(f"{{ ahead_m = {ahead}, right_m = 3.6 }}" for ahead in range(30, 90, 6))
    episode = "[[episodes]]\nstart_s = 4\nset = { steering_bias = 0.4 }"
    (tmp_path / "pull.toml").write_text(f"traffic = 0\nseconds = 9\nstopped_cars = [{parked}]\n{episode}")
    (tmp_path / "blocked.toml").write_text("traffic = 0\nseconds = 12\nstopped_cars = [{ ahead_m = 40 }]")
    printed = cli("evaluate", "pull.toml", "blocked.toml", "--closed-loop", "--json", cwd=tmp_path).stdout
    pull, blocked = json.loads(printed)["safety"]["trials"]
    assert pull["off"]["collided"] and pull["off"]["departure_s"]
    assert (pull["on"]["collided"], pull["on"]["departure_s"]) == (False, None)
    assert pull["on"]["first_stop_cause"] == "disagreement"
    assert 20 < blocked["off"]["distance_m"] < 35 and not blocked["off"]["collided"]
    assert "name some" in cli("evaluate", "--closed-loop", "--safety", 1, ok=False).stderr


def test_nominal_hours_count_as_nominal_scenarios_of_a_trial(tmp_path):
    (config := tmp_path / "small.toml").write_text("[camera]\nfps = 10")
    printed = cli("evaluate", "--safety", 1, "--nominal-hours", 0.001, "--json", "--config", config).stdout
    figures = json.loads(printed)["safety"]
    assert (figures["survivable"], figures["needless_stops"], figures["nominal_stops"]) == (1, 0, 0)
    assert figures["nominal_hours"] == pytest.approx(1 / 60 + 0.001, abs=1e-4)


def test_a_trial_refuses_a_mistyped_policy_and_tells_why_the_car_was_slowed(tmp_path):
    (tmp_path / "rain.toml").write_text("traffic = 0\nseconds = 4\n[[episodes]]\nstart_s = 2\nset = { rain = 0.5 }")
    with pytest.raises(UserError, match="rian"):
        evaluate(["nominal"], load_settings(supervisor={"policy": {"scene": {"rian": "stop"}}}), closed_loop=True)
    told = " ".join(cli("evaluate", tmp_path / "rain.toml", "--closed-loop").stdout.split())
    assert "(scene: rain); was slowed for 1." in told
