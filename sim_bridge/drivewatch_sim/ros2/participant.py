"""Joining a DDS domain, and finding the ROS 2 topics that are published in it."""

import socket
from dataclasses import dataclass
from typing import Any

import psutil
from cyclonedds.builtin import BuiltinDataReader, BuiltinTopicDcpsPublication
from cyclonedds.core import DDSException, InstanceState
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import IdlStruct
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from cyclonedds.util import duration

from drivewatch.errors import UserError
from drivewatch.settings import Ros2Settings

DDS_PREFIX = "rt"
LOOPBACK_ONLY = """<CycloneDDS><Domain>
<General><Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
<AllowMulticast>false</AllowMulticast></General>
<Discovery><ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>119</MaxAutoParticipantIndex>
<Peers><Peer address="127.0.0.1"/></Peers></Discovery>
</Domain></CycloneDDS>"""
_RELIABLE = Policy.Reliability.Reliable(duration(milliseconds=10))
_ROS_ENCODING = Policy.DataRepresentation(use_cdrv0_representation=True)


@dataclass(frozen=True)
class Publication:
    """A topic that someone publishes, under its ROS name."""

    topic: str
    type_name: str
    reliable: bool


class Participant:
    """One member of a DDS domain. Unless the settings say otherwise, it neither sends nor listens beyond loopback."""

    def __init__(self, settings: Ros2Settings) -> None:
        sockets_before = _udp_sockets()
        try:
            self.domain = Domain(settings.domain, LOOPBACK_ONLY) if settings.discovery == "loopback" else None
            self.participant = DomainParticipant(settings.domain)
        except DDSException as error:
            raise UserError(f"cannot join the DDS domain {settings.domain}: {error}") from error
        if self.domain:
            # Cyclone listens on every address, whichever interface it is given.
            for descriptor in _udp_sockets() - sockets_before:
                with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_DGRAM) as listener:
                    listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        self.discovery = BuiltinDataReader(self.participant, BuiltinTopicDcpsPublication)
        self.known: dict[Any, Publication] = {}

    def publications(self) -> set[Publication]:
        """Returns the topics that have a publisher now."""
        for endpoint in self.discovery.take(1000):
            if endpoint.sample_info.instance_state != InstanceState.Alive:
                self.known.pop(endpoint.key, None)
            elif endpoint.topic_name.startswith(f"{DDS_PREFIX}/"):
                reliable = Policy.Reliability.BestEffort not in endpoint.qos
                topic = endpoint.topic_name.removeprefix(DDS_PREFIX)
                self.known[endpoint.key] = Publication(topic, endpoint.type_name, reliable)
        return set(self.known.values())

    def reader(self, publication: Publication, model: type[IdlStruct]) -> DataReader[Any]:
        """Subscribes to the newest message. It asks for reliability only if that is offered, so that they match."""
        reliability = _RELIABLE if publication.reliable else Policy.Reliability.BestEffort
        return DataReader(
            self.participant, self._topic(publication.topic, model), Qos(reliability, Policy.History.KeepLast(1))
        )

    def writer(self, topic: str, model: type[IdlStruct]) -> DataWriter[Any]:
        """Publishes with ROS 2's default quality of service."""
        return DataWriter(
            self.participant, self._topic(topic, model), Qos(_RELIABLE, _ROS_ENCODING, Policy.History.KeepLast(10))
        )

    def _topic(self, name: str, model: type[IdlStruct]) -> Topic[Any]:
        return Topic(self.participant, DDS_PREFIX + name, model)


def _udp_sockets() -> set[int]:
    """Returns the file descriptors of this process's UDP sockets."""
    return {each.fd for each in psutil.Process().net_connections("udp4")}


def type_name(model: type[IdlStruct]) -> str:
    """Returns the DDS name of a message type."""
    return str(model.__idl_typename__)
