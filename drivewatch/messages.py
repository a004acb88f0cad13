"""Every message on the bus. Times are in seconds unless the name says otherwise."""

from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, computed_field

from drivewatch import topics

State = Literal["starting", "clear", "alarm", "unavailable"]
Mode = Literal["starting", "driving", "slowed", "stopped", "creeping", "released"]
DEFAULT_VEHICLE, DEFAULT_CAMERA = "ego", "front"
NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$"
"""What a vehicle or a camera may be called."""
MOST_DETECTIONS = 200
NO_COMMANDS = "no commands"
"""The cause of a stop by the bridge's dead-man brake."""
DONT_CARE = "DontCare"
"""The label of a region in which nothing counts: KITTI's own, VOC's `difficult` and COCO's crowds."""


class Stream(NamedTuple):
    """The frames of one camera of one vehicle."""

    vehicle: str = DEFAULT_VEHICLE
    camera: str = DEFAULT_CAMERA


class Part(BaseModel):
    """The base class of messages and their nested parts. It rejects numbers that are not finite."""

    model_config = ConfigDict(allow_inf_nan=False)


class Message(Part):
    """The fields that every message has."""

    TOPIC: ClassVar[str] = ""

    version: Literal[1] = 1
    vehicle: str = Field(DEFAULT_VEHICLE, max_length=64, description="The vehicle that this is about")
    camera: str = Field(DEFAULT_CAMERA, max_length=64, description="The camera of that vehicle")
    run_id: str = Field("", description="Names one life of the bridge; empty before the first frame")
    sender: str = Field("", description="Names one life of the publishing service, so it changes on a restart")
    seq: int = Field(0, ge=0, description="Counts the sender's messages on this topic, from 0")
    frame: int = Field(-1, ge=-1, lt=2**53, description="The frame that this is about, from 0; -1 before the first")
    time: float = Field(0.0, gt=-1e9, lt=1e10, description="Simulation time of that frame")
    captured: float = Field(0.0, description="The host's monotonic clock when that frame was published")
    latency_ms: float = Field(0.0, description="From that frame's publication to this message's")

    @property
    def topic(self) -> str:
        return self.TOPIC

    @property
    def stream(self) -> Stream:
        return Stream(self.vehicle, self.camera)

    @property
    def published(self) -> float | None:
        """Returns the host's monotonic clock when this message was published, or None before the first frame."""
        return self.captured + self.latency_ms / 1000 if self.frame >= 0 else None

    def origin(self) -> dict[str, Any]:
        """Returns the fields that an answer to this message inherits."""
        return {
            "vehicle": self.vehicle,
            "camera": self.camera,
            "run_id": self.run_id,
            "frame": self.frame,
            "time": self.time,
            "captured": self.captured,
        }


class StandingAlarm(Part):
    """An alarm that no `clear` verdict has ended yet."""

    camera: str = DEFAULT_CAMERA
    monitor: str
    since_s: float = Field(description="Simulation time when it began")
    reasons: list[str]
    fired: list[str]


class Box(Part):
    """An object's label and bounding box, in pixels."""

    label: str
    left: float
    top: float
    right: float
    bottom: float


class Detection(Box):
    """A box that a detector gave."""

    confidence: float = Field(ge=0, le=1, description="The detector's own")


class Frame(Message):
    """One message from a camera: an image, with its number, time and speed."""

    TOPIC = topics.FRAME

    jpeg: bytes = Field(repr=False)
    cameras: list[str] = Field([], description="All cameras of its vehicle, so that a silent one is missed")
    left_out: list[str] = Field([], description="Those of them that a guard sent no image for in this tick")
    speed_mps: float | None = None
    applied_steering: float | None = Field(None, description="What the wheels have followed since the frame before")
    requested_steering: float | None = Field(
        None, description="The driver's newest answer, before the supervisor. Both are shares of full lock"
    )
    detections: list[Detection] | None = Field(
        None, max_length=MOST_DETECTIONS, description="The boxes of the agent's own detector, if it sends them"
    )
    in_junction: bool = Field(False, description="The bridge steers by its map here, and not by the camera")
    source: str = Field(
        "", description="`embedded`, `video`, `images`, `bag`, `external`, `ros2`, or `carla` with its map and camera"
    )
    braking_since: float | None = Field(None, description="The host's monotonic clock when a full brake began")
    steerable: bool = Field(True, description="The bridge takes commands; false where it only watches or replays")
    dead_man: bool = Field(False, description="The bridge brakes by itself, for want of commands")
    standing_alarms: list[StandingAlarm] = Field(
        [], description="The bridge remembers them, so that a restarted monitor or supervisor carries them on"
    )


class Truth(Message):
    """What the simulator knows about a frame. It labels recordings, and no monitor reads it."""

    TOPIC = topics.TRUTH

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
    """What the controller would steer."""

    TOPIC = topics.STEERING

    steering: float = Field(ge=-1, le=1, description="Share of full lock, positive to the right")


class Command(Steering):
    """What the supervisor lets the car do."""

    TOPIC = topics.COMMAND

    speed_share: float = Field(ge=0, le=1, description="Share of the cruising speed that is allowed")
    requested_steering: float | None = Field(None, description="The controller's own, whether or not it is passed on")
    mode: Mode
    cause: str = ""
    dead_man: bool = Field(False, description="It is the bridge's report of its own brake, and not the supervisor's")


class Release(Message):
    """An operator's order to drive on, slowly, despite the alarms that are on now."""

    TOPIC = topics.RELEASE

    seconds: float = Field(gt=0, le=3600, description="For how much simulation time")


class Status(Message):
    """A message that reports a state."""

    state: State = Field(description="Anything but `clear` is not all clear")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def alarm(self) -> bool:
        """True in the state `alarm` alone"""
        return self.state == "alarm"


class Assessment(Status):
    """The one shape in which every monitor reports."""

    monitor: str = Field(pattern=f"^{topics.MONITOR_NAME}$", description="Its name, such as `scene` or `objects`")
    severity: float = Field(
        0.0, ge=0, description="The strongest evidence, as a share of what raises the alarm; at least 1 in an alarm"
    )
    fired: list[str] = Field([], description="The channels that hold the alarm, whether or not `reasons` names them")
    reasons: list[str] = Field([], description="Empty unless the state is `alarm`")
    problem: str = Field("", description="Why the state is `unavailable`, or still `starting`")


class MonitorVerdict(Assessment):
    """A monitor's assessment of one frame."""

    @property
    def topic(self) -> str:
        return topics.verdict_topic(self.monitor)


class Alarm(Assessment):
    """A monitor's assessment of a whole vehicle. Its `camera` is the one that is worst off."""

    cameras: list[str] = Field([], description="The vehicle's cameras that are not `clear`")
    since_frame: int = Field(-1, description="The frame where this state began")

    @property
    def topic(self) -> str:
        return topics.alarm_topic(self.monitor)


class Evidence(Part):
    """The statistics of the OOD detector, of one factor's reasoner or of a steering channel, at one frame."""

    p_value: float
    log_martingale: float
    cusum: float
    threshold: float


class Verdict(MonitorVerdict):
    """The scene monitor's verdict."""

    monitor: str = topics.SCENE_MONITOR
    detector: Evidence | None = Field(None, description="Of the OOD detector, which says that an image is unfamiliar")
    factors: dict[str, Evidence] = Field({}, description="By factor")
    grid: list[list[float]] = Field(
        [],
        description="How unfamiliar each part of the image is, from 0 to 1, in rows from the top. "
        "Empty for a bundle of format 1 or of the paper's method",
    )
    unchecked: list[str] = Field([], description="Reasons that could not be checked: `frozen`, for want of a speed")
    unchanged_m: float = Field(0.0, description="How far the car has driven on a picture that shows nothing new")
    skipped: int = Field(0, description="Frames left unjudged since the previous verdict")


class SceneAlarm(Alarm):
    """The scene monitor's alarm."""

    monitor: str = topics.SCENE_MONITOR


class SteeringVerdict(MonitorVerdict):
    """The steering monitor's verdict."""

    monitor: str = topics.STEERING_MONITOR
    vouches: bool = Field(False, description="The second opinion sees the lane, and the driver steers much as it would")
    second_opinion: float | None = Field(None, ge=-1, le=1, description="What it would steer, if it can be trusted")
    channels: dict[str, Evidence] = Field({}, description="By reason")
    unchecked: list[str] = Field([], description="Reasons that this bundle cannot give, or that need a speed")


class SteeringAlarm(Alarm):
    """The steering monitor's alarm."""

    monitor: str = topics.STEERING_MONITOR


class CheckedBox(Detection):
    """A detection, with the object checker's doubt that it is right."""

    doubt: float = Field(
        description="1 - p: about the share of right boxes that looked less suspect. For your detector, 1 - support"
    )
    flagged: bool = Field(description="The doubt is over the bundle's threshold, or it is on no object")
    support: float | None = Field(None, description="The second opinion's, from 0 to 1, that it lies on an object")
    no_object: bool = Field(False, description="It seems to lie on none. Only such a box raises an alarm")


class MissedBox(Box):
    """A box in which the object checker suspects an object that the detector missed."""

    cause: Literal["proposal", "vanished"] = Field(
        description="A discarded proposal or the verifier's box, or a track that ended mid-image"
    )
    doubt: float = Field(
        description="A proposal's support, or 1 - p without a verifier. If it vanished, the last confidence in it"
    )


class ObjectVerdict(MonitorVerdict):
    """The object checker's verdict."""

    monitor: str = topics.OBJECT_MONITOR
    boxes: list[CheckedBox] = []
    misses: list[MissedBox] = []


class ObjectAlarm(Alarm):
    """The object checker's alarm."""

    monitor: str = topics.OBJECT_MONITOR
    false_boxes: list[CheckedBox] = []
    missed_boxes: list[MissedBox] = []


class Heartbeat(Message):
    """A service's sign of life."""

    TOPIC = topics.HEARTBEAT

    service: str
    dropped: int = Field(0, description="Malformed, oversized or stale messages that the service has refused")
    starting: bool = Field(False, description="It still waits for something, which `problem` names")
    finished: bool = Field(False, description="This is its last heartbeat: its drive has come to its end")
    problem: str = ""


class HealthAlarm(Status):
    """Reports whether all services are alive and on time."""

    TOPIC = topics.HEALTH

    dead: list[str] = Field([], description="Services whose heartbeat has stopped")
    stale: list[str] = Field([], description="Services that are alive, but owe an answer to a frame")
    over_budget: list[str] = Field([], description="Services that were late with over half of their last 40 answers")
    problems: dict[str, str] = Field({}, description="What services report of themselves, such as a full disk")


MODELS: dict[str, type[Message]] = {
    **{model.TOPIC: model for model in (Frame, Truth, Steering, Command, Release, Heartbeat, HealthAlarm)},
    topics.verdict_topic(topics.SCENE_MONITOR): Verdict,
    topics.alarm_topic(topics.SCENE_MONITOR): SceneAlarm,
    topics.verdict_topic(topics.STEERING_MONITOR): SteeringVerdict,
    topics.alarm_topic(topics.STEERING_MONITOR): SteeringAlarm,
    topics.verdict_topic(topics.OBJECT_MONITOR): ObjectVerdict,
    topics.alarm_topic(topics.OBJECT_MONITOR): ObjectAlarm,
}
"""The topics that have fields of their own."""


def model_of(topic: str) -> type[Message] | None:
    """Returns the model of a topic's messages, or None for an unknown topic. Any other monitor has the plain ones."""
    if topic in MODELS:
        return MODELS[topic]
    if monitor := topics.monitor_of(topic):
        return Alarm if topic == topics.alarm_topic(monitor) else MonitorVerdict
    return None
