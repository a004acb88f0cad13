"""The bridge and the supervisor together, through kills, stalls, delays and restarts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivewatch.images import decode, encode
from drivewatch.messages import Command, Frame, Steering, Verdict
from drivewatch.monitoring import MonitorNode
from drivewatch.settings import load_settings
from drivewatch_controller.steering import OnnxController, SteeringNode
from drivewatch_controller.supervisor import Supervisor, Watched
from drivewatch_monitor.scene.monitor import SceneMonitor
from drivewatch_services.live.runner import is_outdated
from drivewatch_sim.bridge import Bridge
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Observation, Simulator
from support import CAMERA

SETTINGS = load_settings()
TIMEOUT_S, TICK_S = SETTINGS.supervisor.timeout_s, 0.05


class Pedal(Simulator):
    """A car that only notes the share of speed that it is given."""

    name, interval_s = "pedal", TICK_S

    def __init__(self):
        self.shares = []

    def tick(self, control):
        self.shares.append(control.speed_share)
        number = len(self.shares) - 1
        return Observation(Frame(frame=number, time=number * TICK_S, jpeg=b""))


def published(bridge, inbox, now):
    outbox = bridge.step(inbox, now)
    for message in outbox:
        message.captured = now
        bridge.published(message)
    return outbox


SERVICES = ("monitor", "controller", "supervisor", "proxy")
PHASES = st.fixed_dictionaries(
    {
        "ticks": st.sampled_from([1, 3, 8, 30, 45]),
        "state": st.sampled_from(["clear", "clear", "clear", "alarm", "starting", "unavailable"]),
        "stalled": st.sets(st.sampled_from(SERVICES), max_size=2),
        "killed": st.sets(st.sampled_from(SERVICES), max_size=1),
        "delay_ticks": st.sampled_from([0, 0, 0, 2, 5, 12]),
    }
)
WELL = {"ticks": 45, "state": "clear", "stalled": set(), "killed": set(), "delay_ticks": 0}


def simulate(phases):
    """The car's share of speed at each tick, and the true state of each frame with whether it was judged by then."""
    car, supervisor = Pedal(), Supervisor(SETTINGS.supervisor, {"scene": Watched()})
    bridge, states, judged_at = Bridge(car, "run", TIMEOUT_S), [], {}
    queues = {name: [] for name in (*SERVICES, "bridge")}

    def take(name, phase, tick):
        if name in phase["killed"]:
            queues[name].clear()
        if name in phase["killed"] | phase["stalled"]:
            return None
        due = [message for when, message in queues[name] if when <= tick]
        queues[name] = [(when, message) for when, message in queues[name] if when > tick]
        return [m for m in due if name == "proxy" or not is_outdated(m, tick * TICK_S, SETTINGS.bus.max_age_s)]

    def send(messages, phase, tick, delay=0):
        queues["proxy"] += [(tick + delay, message) for message in messages]
        for message in take("proxy", phase, tick) or []:
            readers = {Frame: SERVICES[:3], Verdict: ("supervisor", "bridge"), Steering: ("supervisor",)}
            for name in readers.get(type(message), ("bridge",)):
                queues[name].append((tick, message))

    for tick, phase in enumerate(each for each in phases for _ in range(each["ticks"])):
        now = tick * TICK_S + 1e-6 * tick
        states.append(phase["state"])
        send(published(bridge, take("bridge", phase, tick), now), phase, tick)
        for frame in (take("monitor", phase, tick) or [])[-1:]:
            state = states[frame.frame]
            judged_at[frame.frame] = tick
            verdict = Verdict(**frame.origin(), state=state, fired=["rain"] if state == "alarm" else [])
            send([verdict], phase, tick, phase["delay_ticks"])
        for frame in (take("controller", phase, tick) or [])[-1:]:
            send([Steering(**frame.origin(), steering=0.1)], phase, tick)
        if "supervisor" in phase["killed"]:
            supervisor = Supervisor(SETTINGS.supervisor, {"scene": Watched()})
        if (inbox := take("supervisor", phase, tick)) is not None:
            send(supervisor.step(inbox, now), phase, tick)
    return car.shares, states, judged_at


@settings(max_examples=400)
@given(st.lists(PHASES, min_size=1, max_size=8))
def test_the_car_never_gains_speed_without_fresh_clear_evidence(phases):
    shares, states, judged_at = simulate([WELL, *phases, WELL, WELL])
    fresh_ticks = round((TIMEOUT_S + SETTINGS.bus.max_age_s) / TICK_S) + 1

    def earned(tick, within):
        return any(states[n] == "clear" and judged_at.get(n, tick) < tick for n in range(max(0, tick - within), tick))

    for tick in range(1, len(shares)):
        if shares[tick] > shares[tick - 1]:
            assert shares[tick] == 1 and earned(tick, fresh_ticks), tick
        if shares[tick] == 1:
            assert earned(tick, 2 * fresh_ticks), tick
    assert shares[-1] == 1, "it drives again once all is well"


def test_a_resumed_proxy_does_not_release_the_car_on_an_old_verdict():
    both, one = ({**WELL, "ticks": 100, "stalled": names} for names in ({"proxy", "monitor"}, {"monitor"}))
    shares, _, _ = simulate([WELL, both, one])
    assert shares[44] == 1 and not any(shares[55:])


def test_a_command_to_stop_is_never_too_old_and_one_to_drive_is():
    stop, go = (Command(steering=0, speed_share=share, mode="driving", frame=1) for share in (0, 0.1))
    assert (is_outdated(stop, 60, 0.25), is_outdated(go, 60, 0.25)) == (False, True)
    bridge = Bridge(car := Pedal(), "run", TIMEOUT_S)
    first, second = (published(bridge, [], now)[0] for now in (0, 0.06))
    published(bridge, [go.model_copy(update=second.origin()), stop.model_copy(update=first.origin())], 0.12)
    assert car.shares == [0, 0, 0]


def test_the_dead_man_brake_is_reported_by_the_bridge_and_then_by_the_supervisor():
    bridge, supervisor = Bridge(Pedal(), "run", TIMEOUT_S), Supervisor(SETTINGS.supervisor, {"scene": Watched()})
    outbox = [published(bridge, [], 0.051 * tick) for tick in range(10)][-1]
    frame, report = outbox
    assert (report.mode, report.cause, report.dead_man) == ("stopped", "no commands", True)
    answers = [Verdict(**frame.origin(), state="clear"), Steering(**frame.origin(), steering=0)]
    (command,) = supervisor.step([frame, *answers], frame.captured)
    assert (command.mode, command.cause) == ("stopped", "no commands")


def drive(bundle, conditions, end_s, seconds, restart=(), restart_s=7, fault=None):
    """The real monitor, controller, supervisor and bridge. The named services are gone for a second."""
    episodes = [{"start_s": 3, "end_s": end_s, "set": conditions}]
    scenario = Scenario.model_validate({"layout": 5000, "traffic": 0, "seconds": seconds, "episodes": episodes})
    bridge = Bridge(EmbeddedWorld(scenario, CAMERA), "run", TIMEOUT_S)
    makers = {
        "monitor": lambda: MonitorNode(lambda _: SceneMonitor(bundle)),
        "supervisor": lambda: Supervisor(SETTINGS.supervisor, {"scene": Watched()}),
    }
    nodes, controller = (
        {name: make() for name, make in makers.items()},
        SteeringNode(OnnxController(bundle.controller), bundle.manifest.camera),
    )
    inbox, heard = [], []
    for tick in range(round(seconds / TICK_S)):
        now = tick * TICK_S + 1e-6 * tick
        frames = [message for message in published(bridge, inbox, now) if isinstance(message, Frame)]
        if fault and now >= 3:
            frames[0].jpeg = encode(fault(decode(frames[0].jpeg)))
        if tick == round((restart_s + 1) / TICK_S):
            nodes |= {name: makers[name]() for name in restart}
        gone = restart if 0 <= tick - round(restart_s / TICK_S) < 20 else ()
        inbox = [] if "monitor" in gone else nodes["monitor"].step(frames, now)
        if "supervisor" not in gone:
            inbox += nodes["supervisor"].step([*frames, *inbox, *controller.step(frames, now)], now)
        heard += inbox
    return [each for each in heard if isinstance(each, Verdict)], [each for each in heard if isinstance(each, Command)]


@pytest.mark.parametrize(
    ("conditions", "restart"),
    [
        ({"frozen": True}, ["monitor"]),
        ({"frozen": True}, ["monitor", "supervisor"]),
        ({"frozen": "noisy"}, ["monitor"]),
        ({"frozen": "loop"}, ["monitor"]),
        ({"rain": 0.33}, ["monitor"]),
        ({"flicker": 12}, ["monitor", "supervisor"]),
    ],
    ids=str,
)
def test_a_restart_releases_the_car_no_sooner_than_the_alarms_end(shipped, conditions, restart):
    verdicts, commands = drive(shipped, conditions, end_s=11, seconds=16, restart=restart)
    during = [verdict for verdict in verdicts if 6.5 < verdict.time < 11]
    assert {verdict.state for verdict in during} == {"alarm"}
    assert during[-1].reasons == during[0].reasons
    assert not any(command.speed_share for command in commands if 6.5 < command.time < 11.9)
    assert commands[-1].mode == "driving"


def test_a_freeze_that_ended_while_the_monitor_was_gone_does_not_strand_the_car(shipped):
    _, commands = drive(shipped, {"frozen": True}, end_s=7.5, seconds=11, restart=["monitor"])
    assert commands[-1].mode == "driving"


@pytest.mark.parametrize(
    "fault",
    [lambda image: image[::-1, ::-1], lambda image: image[:180, 160:480]],
    ids=["upside down", "zoomed"],
)
def test_the_car_never_creeps_on_a_faulty_camera(shipped, fault):
    verdicts, commands = drive(shipped, {}, end_s=4, seconds=16, fault=lambda image: fault(image).copy())
    assert verdicts[-1].alarm and "image jump" in verdicts[-1].fired
    assert {command.mode for command in commands if command.time > 5} == {"stopped"}
