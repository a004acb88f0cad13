"""The lock-step runner: it steps the table's nodes in turn, in one process and on the simulation's clock."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from drivewatch.drives import Sample
from drivewatch.errors import UserError
from drivewatch.messages import Command, Frame, Message, MonitorVerdict, Truth, Verdict
from drivewatch.node import Node, NodeSpec, Sender
from drivewatch.settings import ANY_OTHER_REASON, Settings
from drivewatch.topics import FRAME, SCENE_MONITOR
from drivewatch_pipeline.table import BRIDGE, node_table
from drivewatch_sim.bridge import Bridge
from drivewatch_sim.scenario import Scenario


@dataclass
class RunningNode:
    """A node with its entry, and the sender that signs its messages as the live runner would."""

    spec: NodeSpec
    node: Node
    sender: Sender

    @classmethod
    def start(cls, spec: NodeSpec) -> "RunningNode":
        """Builds the node of a table entry."""
        return cls(spec, spec.build(), Sender(f"{spec.name}/replay"))

    def step(self, messages: Iterable[Message], now: float) -> list[Message]:
        """Steps the node on those of the messages that it subscribes to."""
        began = time.perf_counter()
        outbox = self.node.step([message for message in messages if message.topic in self.spec.inputs], now)
        for message in outbox:
            self.sender.sign(message, 1000 * (time.perf_counter() - began))
        return outbox


class LockStep:
    """Passes every frame through some of the table's nodes. Nothing is skipped, and nothing is late."""

    def __init__(self, specs: Iterable[NodeSpec]) -> None:
        self.nodes = [RunningNode.start(spec) for spec in specs]

    def step(self, sample: Sample) -> list[Message]:
        """Returns all that the nodes publish for one frame. Each node gets no more pixels than it needs."""
        published: list[Message] = []
        for running in self.nodes:
            frames = [sample.frame_for(running.node.read_size)] if FRAME in running.spec.inputs else []
            published += running.step([*frames, *published], sample.header.time)
        return published

    def publish(self, messages: Sequence[Message], now: float) -> list[Message]:
        """Returns all that the nodes publish in answer to some messages, such as the frames of one tick."""
        published: list[Message] = []
        for running in self.nodes:
            published += running.step([*messages, *published], now)
        return published

    def verdicts(self, sample: Sample) -> list[MonitorVerdict]:
        """Returns the monitors' verdicts on one frame."""
        return [message for message in self.step(sample) if isinstance(message, MonitorVerdict)]


def monitor_specs(settings: Settings, only: Collection[str] | None = None) -> list[NodeSpec]:
    """Returns the entries of the enabled monitors: of all, or of those with these names."""
    monitors = [spec for spec in node_table(settings) if spec.monitor and spec.enabled]
    return [spec for spec in monitors if only is None or spec.monitor in only]


def closed_loop_specs(settings: Settings, scenario: Scenario | None = None) -> list[NodeSpec]:
    """Returns the entries of the scene monitor, and of every node that a command depends on."""
    table = [spec for spec in node_table(settings, scenario) if spec.enabled]
    needed = {topic for spec in table for topic in spec.inputs}
    return [spec for spec in table if spec.name != BRIDGE and (spec.answer in needed or spec.monitor == SCENE_MONITOR)]


class Tick(NamedTuple):
    """One frame of a closed loop, with the scene monitor's verdict on it and the command that answered it."""

    frame: Frame
    truth: Truth
    verdict: Verdict
    command: Command
    verdicts: list[MonitorVerdict]
    """Those of all monitors."""


def drive(scenario: Scenario, settings: Settings, supervised: bool = True) -> Iterator[Tick]:
    """Drives the embedded world in closed loop, with the bridge and every node that its commands depend on.

    Each command takes effect a frame late, as if its answer had taken that long. Unless it is `supervised`, the policy
    is to drive through every alarm, so the two kinds of drive are the same until the first one.
    """
    from drivewatch_sim.embedded.world import EmbeddedWorld  # highway-env takes a second to import

    settings = settings.for_one_camera(settings.main_camera)
    settings.source.kind, settings.supervisor.enabled = "embedded", True
    if not supervised:
        settings.supervisor.policy = {monitor: {ANY_OTHER_REASON: "drive"} for monitor in settings.supervisor.policy}
    runner = LockStep(closed_loop_specs(settings, scenario))
    simulator = EmbeddedWorld(scenario, settings.camera, latency_frames=1)
    bridge, now = Bridge(simulator, "lockstep", settings.supervisor.timeout_s), 0.0
    answers: Sequence[Message] = []
    while observed := bridge.step(answers, now):
        truth, frame = observed
        assert isinstance(truth, Truth) and isinstance(frame, Frame)
        frame.captured = frame.time
        bridge.published(frame)
        answers = runner.publish([frame], frame.time)
        verdicts = [message for message in answers if isinstance(message, MonitorVerdict)]
        command = next((message for message in answers if isinstance(message, Command)), None)
        if command is None:
            raise UserError("; ".join(running.node.problem for running in runner.nodes if running.node.problem))
        yield Tick(frame, truth, next(each for each in verdicts if isinstance(each, Verdict)), command, verdicts)
        now = bridge.due
