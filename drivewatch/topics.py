"""The topic table. Subscriptions, the gateway's filter and recordings all derive from it."""

from dataclasses import dataclass

from drivewatch.messages import (
    Command,
    Frame,
    HealthAlarm,
    Heartbeat,
    Message,
    ObjectAlarm,
    ObjectVerdict,
    SceneAlarm,
    Steering,
    Truth,
    Verdict,
)


@dataclass(frozen=True)
class Topic:
    name: str
    model: type[Message]
    when: str
    public: bool = False


_REPEATED = "on change, and each second"
TOPICS = {
    topic.name: topic
    for topic in (
        Topic("camera.frame", Frame, "every frame"),
        Topic("sim.truth", Truth, "before every frame of a simulator"),
        Topic("control.steering", Steering, "for each frame that can be steered"),
        Topic("control.command", Command, "with each steering value, and when the mode changes"),
        Topic("ood.verdict", Verdict, "for each judged frame", public=True),
        Topic("alarm.ood", SceneAlarm, _REPEATED, public=True),
        Topic("objects.verdict", ObjectVerdict, "at `objects.rate_hz`", public=True),
        Topic("alarm.objects", ObjectAlarm, _REPEATED, public=True),
        Topic("alarm.health", HealthAlarm, _REPEATED, public=True),
        Topic("service.heartbeat", Heartbeat, "five times a second, from each service"),
    )
}
TOPIC_OF = {topic.model: topic.name for topic in TOPICS.values()}
PUBLIC = tuple(topic.model for topic in TOPICS.values() if topic.public)
