"""The supervisor with a steering monitor: slowing, stopping, the settings' table and releases."""

from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivewatch.errors import UserError
from drivewatch.messages import Evidence, Frame, Release, StandingAlarm, Steering, SteeringVerdict, Verdict
from drivewatch.settings import load_settings
from drivewatch_controller.supervisor import Supervisor, Watched
from drivewatch_pipeline.lockstep import LockStep, closed_loop_specs

FPS, OWN, OPINION = 20, 0.25, -0.1
MONITORS = {"scene": Watched(), "steering": Watched()}
CHANNELS = {"disagreement": Evidence(p_value=1, log_martingale=0, cusum=0, threshold=1)}
SCENE_CHANNELS = {"frozen": "repeated image", "unknown": "scene distance"}


def steering_verdict(origin, what):
    if what in ("fine", "unsure", "too rough"):
        sure = what == "fine"
        channels = {} if what == "too rough" else CHANNELS
        return SteeringVerdict(
            **origin, state="clear", vouches=sure, second_opinion=OPINION if sure else None, channels=channels
        )
    if what in ("starting", "unavailable"):
        return SteeringVerdict(**origin, state=what)
    opinion = OPINION if what in ("disagreement", "lag") else None
    return SteeringVerdict(
        **origin, state="alarm", reasons=[what], fired=[what], second_opinion=opinion, channels=CHANNELS
    )


def commands(*script, release_s=None, standing=(), **settings):
    """Each step of the script is a number of seconds, and what the scene monitor and the steering monitor say."""
    supervisor, found = Supervisor(load_settings(supervisor=settings).supervisor, MONITORS), []
    for number, (scene, steering) in enumerate(each for seconds, *each in script for _ in range(round(seconds * FPS))):
        now = number / FPS
        frame = Frame(run_id="a", frame=number, time=now, captured=now, jpeg=b"", standing_alarms=standing)
        origin, reasons = frame.origin(), [] if scene == "clear" else scene.split()
        inbox = [frame, Steering(**origin, steering=OWN)]
        if scene != "silent":
            fired = [SCENE_CHANNELS.get(reason, reason) for reason in reasons]
            inbox.append(Verdict(**origin, state="alarm" if reasons else "clear", reasons=reasons, fired=fired))
        if steering != "silent":
            inbox.append(steering_verdict(origin, steering))
        found += supervisor.step([*inbox, *[Release(seconds=2)] * (now == release_s)], now)
    return found


def shares(found):
    return [share for share, _ in groupby(command.speed_share for command in found)]


WELL = (1, "clear", "fine")


@pytest.mark.parametrize("reason", ["rain", "occlusion", "unknown"])
def test_an_unfamiliar_scene_only_slows_a_car_whose_steering_is_vouched_for(reason):
    found = commands(WELL, (30, reason, "fine"), (2, "clear", "fine"))
    assert shares(found) == [1, 0.6, 1] and {command.steering for command in found} == {OWN}


@pytest.mark.parametrize("steering", ["silent", "starting", "unavailable", "unsure", "too rough"])
def test_without_vouching_the_car_drives_in_a_clear_scene_and_stops_in_an_alarm(steering):
    assert shares(commands((2, "clear", steering), (3, "rain", steering))) == [1, 0.25, 0]
    assert shares(commands(WELL, (3, "rain", "fine"), (3, "rain", steering), (2, "rain", "fine")))[1:] == [
        0.6,
        0.25,
        0,
        0.6,
    ]


@pytest.mark.parametrize(
    ("scene", "steering", "brakes_along"),
    [("clear", "disagreement", OPINION), ("fog", "blind", OWN), ("clear", "lag", OWN), ("frozen", "fine", OWN)],
)
def test_risk_stops_at_once_along_the_second_opinion_unless_its_picture_is_in_doubt(scene, steering, brakes_along):
    found = commands(WELL, (1, scene, steering))
    assert {(command.speed_share, command.steering) for command in found[FPS:]} == {(0, brakes_along)}


@pytest.mark.parametrize("afterwards", ["silent", "starting", "unavailable"])
def test_only_a_clear_verdict_ends_a_steering_alarm(afterwards):
    assert shares(commands(WELL, (1, "clear", "flipped"), (30, "clear", afterwards))) == [1, 0]
    remembered = StandingAlarm(monitor="steering", since_s=0, reasons=["flipped"], fired=["flipped"])
    assert shares(commands((0.05, "clear", "silent"), (30, "clear", afterwards), standing=[remembered])) == [0]


@pytest.mark.parametrize("scene", ["clear", "occlusion"])
def test_an_alarm_that_standing_can_keep_on_is_crept_out_of_along_the_second_opinion(scene):
    for reason in ("disagreement", "lag"):
        found = commands(WELL, (14, scene, reason))
        assert shares(found) == [1, 0, 0.1] and found[-1].steering == OPINION
    for reason in ("flipped", "reversed", "blind"):
        assert shares(commands(WELL, (30, scene, reason))) == [1, 0]
    assert shares(commands(WELL, (30, "frozen", "disagreement"))) == [1, 0]


def test_the_users_table_and_the_older_settings_are_followed():
    policy = {"scene": {"rain": "drive", "fog": "stop"}, "steering": {"lag": "slow"}}
    assert shares(commands(WELL, (3, "rain", "silent"), policy=policy)) == [1]
    assert shares(commands(WELL, (3, "rain fog", "fine"), policy=policy)) == [1, 0]
    assert shares(commands(WELL, (3, "rain frozen", "fine"), policy=policy)) == [1, 0]
    assert shares(commands(WELL, (3, "clear", "lag"), policy=policy)) == [1, 0.6]
    assert shares(commands(WELL, (3, "rain", "fine"), slow_share=0.4)) == [1, 0.4]
    found = commands(WELL, (30, "rain", "fine"), stop_after_s=3)
    assert shares(found) == [1, 0.25, 0] and next(each.time for each in found if not each.speed_share) == 4


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ({"scene": {"rian": "stop"}}, "policy.scene.rian'; its reasons are blur, fog"),
        ({"steering": {"rain": "stop"}}, "policy.steering.rain"),
        ({"scenes": {"default": "stop"}}, "the monitors are scene, steering, objects"),
        ({"objects": {"vehicle": "stop"}}, "needs a `default`"),
        ({"ood": {"rain": "drive"}}, "monitors are scene"),
        ({"rain": "drive"}, "belongs in a monitor's table"),
        ({"scene": {"rain": "halt"}}, "'drive', 'slow' or 'stop'"),
    ],
    ids=str,
)
def test_a_mistake_in_the_policy_is_named(policy, said):
    with pytest.raises(UserError, match=said):
        LockStep(closed_loop_specs(load_settings(supervisor={"policy": policy})))


def test_a_release_waives_the_present_alarms_for_a_while_and_nothing_else():
    stuck = (WELL, (3, "frozen", "reversed"))
    found = commands(*stuck, (3, "frozen", "reversed"), release_s=3)
    assert shares(found) == [1, 0, 0.25, 0] and sum(each.mode == "released" for each in found) == 2 * FPS
    for trouble in (("frozen", "flipped"), ("silent", "reversed")):
        assert commands(*stuck, (0.5, *trouble), release_s=3)[-1].speed_share == 0
    assert shares(commands(WELL, (1, "clear", "flipped"), release_s=0.5)) == [1, 0]
    assert shares(commands(WELL, (2, "rain", "silent"), release_s=0.5)) == [1, 0.6, 0.25, 0]
    assert all(each.mode != "released" for each in commands(WELL, (2, "rain", "silent"), release_s=0.5))


STEPS = st.tuples(
    st.sampled_from([0.05, 0.3, 1.5]),
    st.sampled_from(["clear", "rain", "frozen", "silent"]),
    st.sampled_from(["fine", "fine", "unsure", "silent", "starting", "disagreement", "blind"]),
)


@given(st.lists(STEPS, min_size=1, max_size=10))
def test_more_than_a_quarter_of_the_speed_needs_a_clear_scene_or_recent_vouching_and_no_risk(script):
    told = [each for seconds, *each in script for _ in range(round(seconds * FPS))]
    for command in commands(*script):
        if command.speed_share > 0.25:
            recent = told[max(0, command.frame - 7) : command.frame + 1]
            scene = [scene for scene, _ in recent if scene != "silent"][-1]
            steering = [steering for _, steering in recent if steering != "silent"][-1:]
            assert scene == "clear" or (scene == "rain" and steering == ["fine"] and command.speed_share < 1)
            assert steering not in (["disagreement"], ["blind"])
