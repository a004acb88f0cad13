from itertools import groupby

import pytest

from drivewatch.messages import Frame, Heartbeat, ObjectVerdict, Verdict
from drivewatch.settings import load_settings
from drivewatch_services.live.health import Health
from drivewatch_services.live.services import all_services


def health_of(*names):
    return Health([all_services(load_settings())[name] for name in names])


def last_alarm(seconds=3, beats=True, answers=True, latency_ms=2, frames=True, problem=""):
    """One healthy second, and then what the arguments describe."""
    health, alarms = health_of("bridge", "scene-monitor"), []
    for number in range(20 * seconds):
        well, frame = number < 20, Frame(frame=number, jpeg=b"")
        inbox = [Heartbeat(service="bridge", problem=problem)]
        inbox += [Heartbeat(service="scene-monitor")] * (well or beats)
        inbox += [frame] * (well or frames)
        inbox += [Verdict(frame=number, state="clear", latency_ms=2 if well else latency_ms)] * (well or answers)
        alarms += health.step(inbox, number / 20)
    assert len(alarms) >= seconds
    return alarms[-1]


@pytest.mark.parametrize(
    ("fault", "field"),
    [({"beats": False, "answers": False}, "dead"), ({"answers": False}, "stale"), ({"latency_ms": 40}, "over_budget")],
)
def test_each_fault_is_reported_under_its_own_name(fault, field):
    alarm = last_alarm(**fault)
    assert alarm.alarm
    assert getattr(alarm, field) == alarm.dead + alarm.stale + alarm.over_budget == ["scene-monitor"]


def test_a_paused_simulator_is_healthy():
    assert last_alarm(seconds=10, frames=False, answers=False).state == "clear"


def test_a_services_own_trouble_is_passed_on():
    alarm = last_alarm(problem="disk full")
    assert (alarm.state, alarm.problems) == ("alarm", {"bridge": "disk full"})


def test_start_up_is_a_state_of_its_own_but_not_for_ever():
    health = health_of("bridge")
    states = [alarm.state for n in range(200) for alarm in health.step([Heartbeat(service="health")], 100 + n / 5)]
    assert [state for state, _ in groupby(states)] == ["starting", "alarm"] and states.index("alarm") >= 29


@pytest.mark.parametrize(("last_frame", "stale"), [(10, []), (11, []), (13, ["object-checker"])])
def test_a_pause_between_two_looks_makes_a_slower_service_owe_nothing(last_frame, stale):
    health = health_of("object-checker")
    frames = [Frame(frame=number, time=number / 20, jpeg=b"") for number in range(10, last_frame + 1)]
    health.step([*frames, ObjectVerdict(**frames[0].origin(), state="clear")], 0)
    assert health.step([Heartbeat(service="object-checker")], 5)[0].stale == stale


def states_of(script, seconds=30):
    """What health says, without repeats, while `script(tick)` tells whether the monitor beats and answers."""
    health, said = health_of("bridge", "scene-monitor"), []
    for tick in range(20 * seconds):
        inbox = [Heartbeat(service="bridge"), Frame(frame=tick, jpeg=b"")]
        inbox += [Heartbeat(service="scene-monitor"), Verdict(frame=tick, state="clear")] * script(tick)
        said += [(alarm.state, alarm.dead) for alarm in health.step(inbox, tick / 20)]
    return [state for state, _ in groupby(said)]


def test_a_service_that_is_late_again_and_again_is_one_alarm_and_is_not_dead():
    answers = {*range(40), 50, 65, *range(90, 400, 25), *range(400, 600)}
    assert states_of(answers.__contains__) == [("clear", []), ("alarm", []), ("clear", [])]


def test_a_stall_of_the_bus_makes_nobody_dead():
    health = health_of("bridge", "health")
    assert health.step([Heartbeat(service="bridge"), Heartbeat(service="health")], 0)[0].state == "clear"
    assert health.step([], 2) == []
    assert health.step([Heartbeat(service="health")], 5)[0].dead == []
