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
    public: bool = False


TOPICS = {
    topic.name: topic
    for topic in (
        Topic("camera.frame", Frame),
        Topic("sim.truth", Truth),
        Topic("control.steering", Steering),
        Topic("control.command", Command),
        Topic("ood.verdict", Verdict, public=True),
        Topic("alarm.ood", SceneAlarm, public=True),
        Topic("objects.verdict", ObjectVerdict, public=True),
        Topic("alarm.objects", ObjectAlarm, public=True),
        Topic("alarm.health", HealthAlarm, public=True),
        Topic("service.heartbeat", Heartbeat),
    )
}
TOPIC_OF = {topic.model: topic.name for topic in TOPICS.values()}
PUBLIC = tuple(topic.model for topic in TOPICS.values() if topic.public)
