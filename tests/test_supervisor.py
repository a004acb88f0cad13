from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivewatch.messages import Command, Frame, MonitorVerdict, Steering, Verdict
from drivewatch.settings import load_settings
from drivewatch_controller.policy import Action, Circumstances, Decision, combine, decide
from drivewatch_controller.supervisor import Supervisor, Watched
from drivewatch_pipeline.lockstep import drive
from drivewatch_sim.bridge import Bridge
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Scenario

SETTINGS = load_settings().supervisor
FPS = 20
SCENE = {"scene": Watched()}
FIRED = {
    "rain": ["rain"],
    "fog": ["fog"],
    "occlusion": ["occlusion"],
    "frozen": ["repeated image"],
    "unknown": ["scene distance"],
    "garbled": ["unknown", "scene distance"],
    "knocked": ["scene distance", "image jump"],
}


def commands(*script, wall_s_per_frame=1 / FPS):
    """Each step of the script is a number of seconds, and a state, an alarm's reason, or what is missing."""
    supervisor, found = Supervisor(SETTINGS, SCENE), []
    for number, what in enumerate(what for seconds, what in script for _ in range(round(seconds * FPS))):
        now = number * wall_s_per_frame
        frame = Frame(run_id="a", frame=number, time=number / FPS, captured=now, jpeg=b"")
        state = "alarm" if what in FIRED else "clear" if what.startswith("no ") else what
        inbox = [frame]
        if what != "no verdicts":
            inbox.append(
                Verdict(**frame.origin(), state=state, reasons=[what] * (state == "alarm"), fired=FIRED.get(what, []))
            )
        if what != "no steering":
            inbox.append(Steering(**frame.origin(), steering=0.25))
        found += supervisor.step(inbox, now) + supervisor.step([], now + 0.9 * wall_s_per_frame)
    return found


def modes(found):
    return [mode for mode, _ in groupby(command.mode for command in found)]


def first(found, mode, after=0):
    return next(command for command in found if command.mode == mode and command.time >= after)


def test_the_car_waits_for_a_clear_verdict_and_then_gets_the_steering():
    found = commands((1, "starting"), (1, "clear"))
    assert [(command.speed_share, command.steering) for command in found] == [(0, 0.25)] * 20 + [(1, 0.25)] * 20


def test_an_alarm_slows_then_stops_and_the_car_resumes_once_clear_has_lasted():
    found = commands((1, "clear"), (6, "rain"), (3, "clear"))
    assert modes(found) == ["driving", "slowed", "stopped", "driving"]
    assert (first(found, "slowed").time, first(found, "slowed").cause) == (1, "rain")
    assert first(found, "stopped").time == pytest.approx(1 + 1.5, abs=0.06)
    assert first(found, "driving", after=7).time == pytest.approx(7 + SETTINGS.resume_after_s, abs=0.06)


def test_a_flickering_alarm_counts_as_one():
    assert modes(commands((1, "clear"), *[(0.5, "rain"), (0.3, "clear")] * 8)) == ["driving", "slowed", "stopped"]


@pytest.mark.parametrize("fault", ["no verdicts", "no steering", "unavailable"])
def test_silence_stops_the_car(fault):
    found = commands((1, "clear"), (2, fault), (2, "clear"))
    assert modes(found) == ["driving", "stopped", "driving"]
    assert first(found, "stopped").time <= 1.05 + SETTINGS.timeout_s
    assert fault in first(found, "stopped").cause


def test_a_slow_simulator_is_not_a_dead_service():
    assert modes(commands((2, "clear"), wall_s_per_frame=5)) == ["driving"]


def test_only_a_strange_place_is_crept_out_of_and_only_a_few_times():
    assert modes(commands((1, "clear"), (120, "unknown")))[2:] == ["stopped", "creeping"] * 3 + ["stopped"]
    for fault in ("rain", "garbled", "knocked"):
        assert modes(commands((1, "clear"), (0.1, fault), (40, "unknown")))[2:] == ["stopped"]


@pytest.mark.parametrize("state", ["starting", "unavailable"])
def test_only_the_steering_of_clear_frames_is_held(state):
    supervisor = Supervisor(SETTINGS, SCENE)
    for number, each in enumerate(["clear"] * 5 + [state] * 5 + ["alarm"] * 2):
        origin = {"frame": number, "time": number / FPS, "captured": number / FPS}
        found = supervisor.step([Steering(**origin, steering=0.1 if each == "clear" else 0.9)], number / FPS)
        found += supervisor.step([Verdict(**origin, state=each)], number / FPS)
    assert found[-1].steering == pytest.approx(0.1)


STEPS = ["clear", "starting", "unavailable", "rain", "unknown", "no verdicts", "no steering"]


@given(st.lists(st.tuples(st.sampled_from([0.05, 0.2, 1.5]), st.sampled_from(STEPS)), min_size=1, max_size=12))
def test_full_speed_needs_a_recent_clear_verdict(script):
    told = [what for seconds, what in script for _ in range(round(seconds * FPS))]
    for command in commands(*script):
        if command.speed_share == 1:
            recent = told[max(0, command.frame - round(SETTINGS.timeout_s * FPS) - 1) : command.frame + 1]
            assert [what for what in recent if what != "no verdicts"][-1] in ("clear", "no steering")


def test_the_bridge_brakes_by_itself_when_commands_stop(defaults):
    bridge = Bridge(EmbeddedWorld(Scenario(traffic=0), defaults.camera), "a", timeout_s=0.3)
    inbox, speeds = [], []
    for number in range(110):
        truth, frame, *_ = bridge.step(inbox, now := number / FPS + 1e-6 * number)
        frame.captured = now
        bridge.published(frame)
        command = Command(**frame.origin(), steering=truth.steering, speed_share=1, mode="driving")
        inbox = [command] if number < 60 else []
        speeds.append(frame.speed_mps)
    assert speeds[60] > 7
    assert speeds.index(max(speeds)) <= 60 + 0.4 * FPS
    assert speeds[-1] == 0


@pytest.mark.parametrize(
    ("reason", "lasted_s", "stop_after_s", "expected"),
    [
        ("occlusion", 0.2, 1.5, (0, 0.1)),
        ("frozen", 0.2, 1.5, (0, 0.1)),
        ("fog", 0.2, 1.5, (0.25, 0.1)),
        ("fog", 4, 1.5, (0, 0.1)),
        ("fog", 4, 60, (0.25, 0.9)),
        ("unknown", 12, 1.5, (0.1, 0.9)),
    ],
)
def test_in_an_alarm_the_car_comes_to_rest_on_the_steering_from_before(reason, lasted_s, stop_after_s, expected):
    supervisor = Supervisor(SETTINGS.model_copy(update={"stop_after_s": stop_after_s}), SCENE)
    for number in range(45 + round(lasted_s * FPS)):
        origin, alarm = {"frame": number, "time": number / FPS, "captured": number / FPS}, number >= 45
        verdict = Verdict(
            **origin, state="alarm" if alarm else "clear", fired=FIRED[reason] * alarm, reasons=[reason] * alarm
        )
        (command,) = supervisor.step([verdict, Steering(**origin, steering=0.9 if alarm else 0.1)], number / FPS)
    assert (command.speed_share, command.steering) == pytest.approx(expected)


@pytest.mark.parametrize("shift", [{"illumination": 0.1}, {"fog": 0.8}], ids=str)
@pytest.mark.parametrize("steering_monitor", ["never", "if-fitted"])
def test_the_car_keeps_its_lane_through_a_sudden_shift_and_after_it(shift, steering_monitor):
    episodes = [{"start_s": 7, "end_s": 10, "ramp_s": 0.5, "set": shift}]
    scenario = Scenario.model_validate({"layout": 1000, "scenery": "suburb", "seconds": 15, "episodes": episodes})
    driven = list(drive(scenario, load_settings(steering={"run": steering_monitor})))
    assert max(abs(tick.truth.lane_offset_m) for tick in driven) < 0.6
    assert modes(tick.command for tick in driven)[-2:] == ["stopped", "driving"] and driven[-1].frame.speed_mps > 8


def test_the_policy_takes_the_most_restrictive_action_and_creeps_only_if_all_agree():
    policy = SETTINGS.policy | {"toy": {"default": "drive", "bad": "stop"}}

    def decided(*assessments):
        verdicts = [MonitorVerdict(monitor=name, state=state, reasons=fired) for name, state, fired in assessments]
        return combine(decide(policy[each.monitor], each, Circumstances(set(each.reasons))) for each in verdicts)

    place = ("scene", "alarm", ["scene distance"])
    assert decided(place, ("toy", "alarm", ["mild"])) == Decision(Action.SLOW_THEN_STOP, "scene distance", True, True)
    assert decided(place, ("toy", "alarm", ["bad"])) == Decision(Action.STOP, "bad", True, False)
    assert decided(place, ("toy", "starting", [])) == Decision(Action.DO_NOT_START)
    assert decided(("scene", "clear", []), ("toy", "unavailable", [])).action == Action.STOP
