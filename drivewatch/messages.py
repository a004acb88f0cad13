"""Every message on the bus. Times are in seconds unless the name says otherwise."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

State = Literal["starting", "clear", "alarm", "unavailable"]
Mode = Literal["starting", "driving", "slowed", "stopped", "creeping"]

NO_COMMANDS = "no commands"
"""The cause of a stop by the bridge's dead-man brake."""
DONT_CARE = "DontCare"
"""The label of a region in which nothing counts: KITTI's own, VOC's `difficult` and COCO's crowds."""


class Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Message(Part):
    version: Literal[1] = 1
    run_id: str = Field("", description="Names one life of the bridge; empty before the first frame")
    sender: str = Field("", description="Names one life of the publishing service, so it changes on a restart")
    seq: int = Field(0, ge=0, description="Counts the sender's messages on this topic, from 0")
    frame: int = Field(-1, ge=-1, lt=2**53, description="The frame that this is about, from 0; -1 before the first")
    time: float = Field(0.0, gt=-1e9, lt=1e10, description="Simulation time of that frame")
    captured: float = Field(0.0, description="The host's monotonic clock when that frame was published")
    latency_ms: float = Field(0.0, description="From that frame's publication to this message's")

    @property
    def published(self) -> float | None:
        """The host's monotonic clock when this message was published; None before the first frame."""
        return self.captured + self.latency_ms / 1000 if self.frame >= 0 else None

    def origin(self) -> dict[str, Any]:
        """The fields that an answer to this message inherits."""
        return {"run_id": self.run_id, "frame": self.frame, "time": self.time, "captured": self.captured}


class StandingAlarm(Part):
    """A scene alarm that no `clear` verdict has ended yet."""

    since_s: float = Field(description="Simulation time when it began")
    reasons: list[str]
    fired: list[str]


class Frame(Message):
    jpeg: bytes = Field(repr=False)
    speed_mps: float | None = None
    source: str = Field("", description="`embedded`, `video`, `images`, or `carla` with its map and camera")
    braking_since: float | None = Field(None, description="The host's monotonic clock when a full brake began")
    steerable: bool = Field(True, description="The bridge takes commands; false where it only watches or replays")
    dead_man: bool = Field(False, description="The bridge brakes by itself, for want of commands")
    standing_alarm: StandingAlarm | None = Field(
        None, description="The bridge remembers it, so that a restarted monitor or supervisor carries it on"
    )


class Box(Part):
    """Pixel edges of an object."""

    label: str
    left: float
    top: float
    right: float
    bottom: float


class Truth(Message):
    """What the simulator knows about a frame. It labels recordings, and no monitor reads it."""

    steering: float | None = Field(None, description="What the autopilot would steer; none in a junction")
    factors: dict[str, float]
    shift: list[str] | None = Field(
        None, description="The reasons that the scenario, if any, expects; empty when nominal"
    )
    boxes: list[Box] | None = None
    lane_offset_m: float = Field(0.0, description="Positive to the right of the lane's centre")
    in_lane: bool = Field(True, description="No part of the car is over a lane line")
    collided: bool = False
    distance_m: float


class Steering(Message):
    steering: float = Field(ge=-1, le=1, description="Share of full lock, positive to the right")


class Command(Steering):
    speed_share: float = Field(ge=0, le=1, description="Share of the cruising speed that is allowed")
    mode: Mode
    cause: str = ""
    dead_man: bool = Field(False, description="It is the bridge's report of its own brake, and not the supervisor's")


class Status(Message):
    state: State = Field(description="Anything but `clear` is not all clear")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def alarm(self) -> bool:
        """True in the state `alarm` alone"""
        return self.state == "alarm"


class Evidence(Part):
    """The statistics of the detector, or of one factor's reasoner, at one frame."""

    p_value: float
    log_martingale: float
    cusum: float
    threshold: float


class Verdict(Status):
    reasons: list[str] = Field([], description="Empty unless the state is `alarm`")
    fired: list[str] = Field([], description="The channels that hold the alarm, whether or not `reasons` names them")
    detector: Evidence | None = None
    factors: dict[str, Evidence] = Field({}, description="By factor")
    grid: list[list[float]] = Field(
        [],
        description="How unfamiliar each part of the picture is, from 0 to 1, in rows from the top. "
        "Empty for a bundle of format 1 or of the paper's method",
    )
    unchecked: list[str] = Field([], description="Reasons that could not be checked: `frozen`, for want of a speed")
    skipped: int = Field(0, description="Frames left unjudged since the previous verdict")
    problem: str = Field("", description="Why the state is `unavailable`")


class Alarm(Status):
    since_frame: int = Field(-1, description="The frame where this state began")
    problem: str = Field("", description="Why the state is `unavailable`, or still `starting`")


class SceneAlarm(Alarm):
    reasons: list[str] = []


class CheckedBox(Box):
    confidence: float = Field(description="The detector's own")
    doubt: float = Field(description="1 - p: about the share of right boxes that looked less suspect")
    flagged: bool = Field(description="The doubt is over the threshold of the bundle's stated rate")


class MissedBox(Box):
    cause: Literal["proposal", "vanished"] = Field(description="A discarded proposal, or a track that ended mid-image")
    doubt: float = Field(description="1 - p for a proposal; the track's last confidence for one that vanished")


def name_suspects(false: list[CheckedBox], missed: list[MissedBox]) -> list[str]:
    return sorted({f"false {box.label}" for box in false} | {f"missed {box.label}" for box in missed})


class ObjectVerdict(Status):
    boxes: list[CheckedBox] = []
    misses: list[MissedBox] = []
    problem: str = Field("", description="Why the state is `unavailable`, or still `starting`")


class ObjectAlarm(Alarm):
    false_boxes: list[CheckedBox] = []
    missed_boxes: list[MissedBox] = []

    def suspects(self) -> list[str]:
        return name_suspects(self.false_boxes, self.missed_boxes)


class Heartbeat(Message):
    service: str
    dropped: int = Field(0, description="Malformed, oversized or stale messages that the service has refused")
    starting: bool = Field(False, description="It still waits for something, which `problem` names")
    finished: bool = Field(False, description="This is its last heartbeat: its drive has come to its end")
    problem: str = ""


class HealthAlarm(Status):
    dead: list[str] = Field([], description="Services whose heartbeat has stopped")
    stale: list[str] = Field([], description="Services that are alive, but owe an answer to a frame")
    over_budget: list[str] = Field([], description="Services that were late with over half of their last 40 answers")
    problems: dict[str, str] = Field({}, description="What services report of themselves, such as a full disk")
