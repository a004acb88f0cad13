"""The user's own agent as a source: its requests become frames and steering, and commands become its replies."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import msgpack

from drivewatch.images import encode
from drivewatch.messages import Command, Frame, Message, MonitorVerdict, Steering
from drivewatch.settings import Settings
from drivewatch.streams import MOST_STREAMS
from drivewatch.topics import STEERING_MONITOR
from drivewatch_sim.guard_protocol import ASKS_FOR_CAMERAS, Buffer, Envelope, Header, Refusal, Request, parse_request
from drivewatch_sim.standing_alarms import StandingAlarms

SOURCE_NAME = "external"
REFUSAL_REPORTED_S = 3.0
MOST_PLACEHOLDER = 0.05


class Reply(NamedTuple):
    """The bytes for one guard, with whatever the transport knows that guard by."""

    peer: bytes
    data: bytes


@dataclass
class GuardedRun:
    """What is known of one run of one guard."""

    peer: bytes
    header: Header
    """Of its latest tick."""
    standing: StandingAlarms
    verdicts: dict[tuple[str, str], MonitorVerdict] = field(default_factory=dict)
    """The latest, by camera and monitor."""
    answered: bool = False
    steers: bool = False
    """It has sent real steering. An agent that has none to send keeps to one small value, such as the default of 0."""
    steering: float | None = None
    """What its wheels are taken to follow: the latest advice, or the agent's own steering where there was none."""
    time: float = -math.inf
    """Of its latest tick. It rises even if the agent's clock stands still, so that an alarm leads to a stop."""


class ExternalSource:
    """Serves guards, over any transport. A guard can publish nothing but frames and steering for its vehicle."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.runs: dict[str, GuardedRun] = {}
        """By their id, the least recently heard first."""
        self.vehicles: set[str] = set()
        self.replies: list[Reply] = []
        """Those that the transport has yet to send."""
        self.refused, self.refused_at, self.refusal = 0, -math.inf, ""

    def problem(self, now: float) -> str:
        """Returns why a request was refused, for a few seconds afterwards."""
        return self.refusal if now - self.refused_at < REFUSAL_REPORTED_S else ""

    def take(self, requests: Sequence[tuple[bytes, Sequence[Buffer]]], now: float) -> Iterator[list[Message]]:
        """Takes requests, each with its peer, and returns the messages for the newest tick of each run.

        They come camera by camera, so that one frame can be judged while the next is encoded.
        """
        newest: dict[str, tuple[bytes, Request]] = {}
        for peer, parts in requests:
            try:
                request = self._admit(parse_request(parts))
            except Refusal as refusal:
                self._refuse(peer, refusal, now)
                continue
            if request.header.tick == ASKS_FOR_CAMERAS:
                self._reply(peer, request.header, mounts=self._mounts(request.header.vehicle))
            else:
                newest[request.header.run] = peer, request
        return chain.from_iterable(self._messages(peer, request) for peer, request in newest.values())

    def _admit(self, request: Request) -> Request:
        header = request.header
        expected = self.settings.cameras_of(header.vehicle)
        if unknown := [image.camera for image in header.images if image.camera not in expected]:
            raise Refusal(
                f"the camera '{unknown[0]}' of {header.vehicle} is not in drivewatch's settings, which have "
                f"{' and '.join(expected) or 'none'}; add [cameras.{unknown[0]}] there",
                header,
            )
        if header.run in self.runs and self.runs[header.run].header.vehicle != header.vehicle:
            raise Refusal("a guard cannot change its vehicle", header)
        if sum(len(self.settings.cameras_of(each)) for each in {*self.vehicles, header.vehicle}) > MOST_STREAMS:
            raise Refusal(f"one drivewatch takes {MOST_STREAMS} cameras in all; use a vehicle's name again", header)
        return request

    def _refuse(self, peer: bytes, refusal: Refusal, now: float) -> None:
        self.refused, self.refused_at, self.refusal = self.refused + 1, now, f"a request was refused: {refusal}"
        if refusal.envelope:
            self._reply(peer, refusal.envelope, error=str(refusal))

    def _mounts(self, vehicle: str) -> dict[str, dict[str, float]]:
        camera, carla = self.settings.camera, self.settings.carla
        shared = {"fov": carla.fov, "forward_m": carla.camera_forward_m, "up_m": carla.camera_up_m}
        return {
            name: camera.model_dump() | shared | {"yaw_deg": self.settings.yaw_of(name)}
            for name in self.settings.cameras_of(vehicle)
        }

    def _messages(self, peer: bytes, request: Request) -> Iterator[list[Message]]:
        header = request.header
        run = self.runs.pop(header.run, None) or GuardedRun(peer, header, StandingAlarms(header.standing_alarms))
        run.steers = run.steers or header.steering != run.header.steering or abs(header.steering) > MOST_PLACEHOLDER
        run.peer, run.header, run.answered = peer, header, False
        run.time = header.time if header.time > run.time else run.time + 1 / self.settings.camera.fps
        self.runs[header.run] = run
        self.vehicles.add(header.vehicle)
        if len(self.runs) > MOST_STREAMS:
            del self.runs[next(iter(self.runs))]
        cameras = self.settings.cameras_of(header.vehicle)
        left_out = sorted({*cameras} - {image.camera for image in header.images})
        origin: dict[str, Any] = {
            "vehicle": header.vehicle,
            "run_id": header.run,
            "frame": header.tick,
            "time": run.time,
        }
        applied_steering, run.steering = run.steering, header.steering
        for index, described in enumerate(header.images):
            image = request.image(index)
            frame = Frame(
                **origin,
                camera=described.camera,
                cameras=cameras,
                left_out=left_out,
                jpeg=image if isinstance(image, bytes) else encode(image),
                speed_mps=header.speed_mps,
                detections=described.detections,
                applied_steering=applied_steering if run.steers else None,
                requested_steering=header.steering if run.steers else None,
                source=SOURCE_NAME,
                steerable=not header.watch,
                dead_man=header.unanswered,
                standing_alarms=run.standing.of(described.camera),
            )
            if header.watch or index < len(header.images) - 1:
                yield [frame]
            else:
                yield [frame, Steering(**origin, camera=header.images[0].camera, steering=header.steering)]

    def answer(self, inbox: Sequence[Message]) -> None:
        """Takes verdicts and commands, and replies to each guard whose latest tick a command is about."""
        for message in inbox:
            run = self.runs.get(message.run_id)
            if run and isinstance(message, MonitorVerdict):
                before = set(run.standing.alarms)
                run.standing.note(message)
                run.verdicts[message.camera, message.monitor] = message
                if run.header.watch and run.standing.alarms.keys() != before:
                    self._reply(run.peer, run.header, standing_alarms=self._standing(run))
            elif run and isinstance(message, Command) and message.frame == run.header.tick and not run.answered:
                # After it has stopped by itself, a guard drives on only once the supervisor has stopped it too.
                run.answered = not (run.header.unanswered and message.speed_share)
                if run.answered:
                    run.steering = message.steering
                    self._advise(run, message)

    def _advise(self, run: GuardedRun, command: Command) -> None:
        # The car does not wait for the steering monitor, so only its alarm is a reason for anything.
        latest = [each for each in run.verdicts.values() if each.monitor != STEERING_MONITOR or each.alarm]
        verdicts = [verdict for verdict in latest if verdict.frame == command.frame]
        clear = {verdict.camera for verdict in verdicts} - {each.camera for each in latest if each.state != "clear"}
        cameras = [camera for camera in self.settings.cameras_of(command.vehicle) if camera not in clear]
        reasons = [*command.cause.split(", "), *(verdict.problem for verdict in verdicts)]
        self._reply(
            run.peer,
            run.header,
            steering=command.steering,
            speed_share=command.speed_share,
            mode=command.mode,
            reasons=list(dict.fromkeys(filter(None, reasons))),
            cameras=cameras if self.settings.supervisor.enabled else [],
            standing_alarms=self._standing(run),
        )

    @staticmethod
    def _standing(run: GuardedRun) -> list[dict[str, Any]]:
        return [alarm.model_dump() for alarm in run.standing.alarms.values()]

    def _reply(self, peer: bytes, request: Envelope, **fields: object) -> None:
        self.replies.append(Reply(peer, msgpack.packb({"run": request.run, "tick": request.tick, **fields})))
