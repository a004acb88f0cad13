"""Reaching a CARLA server, and finding out who else is using it. On a timeout the client raises RuntimeError."""

import re
import socket
from contextlib import suppress
from dataclasses import dataclass

import carla
import msgpack

from drivewatch.errors import UserError
from drivewatch.settings import CarlaSettings
from drivewatch_sim.simulator import NoFrame

OWN_ROLE = "drivewatch"
"""Every actor that drivewatch spawns has a role that begins with this."""
EGO_ROLE = f"{OWN_ROLE}-hero"
"""A large map is loaded only around a vehicle that has `hero` in its role."""
EGO_ROLES = [EGO_ROLE, f"{OWN_ROLE}-ego"]
"""With the role of release 0.1.0, whose ego may still be on the server."""
GREETING_S = 2.0
TICK_WAIT_S = 2.0
HIGHEST_ID = 2**16


def _release(version: str) -> str | None:
    found = re.match(r"\d+\.\d+\.\d+", version)
    return found[0] if found else None


def _listening_host(settings: CarlaSettings) -> str:
    """Returns the first host that accepts a TCP connection. Raises `NoFrame` if none does.

    A CARLA client that finds no server blocks for its whole timeout and never connects later, so the port is probed
    first.
    """
    for host in settings.hosts:
        with suppress(OSError), socket.create_connection((host, settings.port), GREETING_S):
            return host
    raise NoFrame(f"waiting for CARLA at {' or '.join(settings.hosts)}, port {settings.port}")


def greet(settings: CarlaSettings) -> carla.Client:
    """Connects to the server, and checks that its version matches the client's.

    Versions are compared first because, with another release, `get_world()` aborts the process.
    """
    host = _listening_host(settings)
    client = carla.Client(host, settings.port, worker_threads=2)
    client.set_timeout(GREETING_S)
    try:
        ours, theirs = client.get_client_version(), client.get_server_version()
    except RuntimeError as error:
        raise NoFrame(f"CARLA at {host}:{settings.port} is not answering yet") from error
    if _release(ours) != _release(theirs) and not settings.any_version:
        raise UserError(
            f"the CARLA server is version {theirs} and drivewatch's client is {ours}. With another version, use "
            'source.kind = "external" and your own client: guard/drivewatch_feeder.py watches any server, and '
            "guard/drivewatch_leaderboard.py guards a leaderboard agent; see docs/guard.md. If the server is a source "
            f"build of {_release(ours)}, set carla.any_version = true"
        )
    client.set_timeout(settings.timeout_s)
    return client


def _map_name(settings: CarlaSettings) -> str:
    """Asks the server for its map's name. The client's only way to it downloads and parses the whole map."""
    try:
        with socket.create_connection((_listening_host(settings), settings.port), settings.timeout_s) as connection:
            connection.sendall(msgpack.packb([0, 0, "get_map_info", [[False]]]))
            _, _, _, ((_, (path, *_)),) = next(msgpack.Unpacker(connection.makefile("rb", 0)))
            return str(path.rpartition("/")[2])
    except (OSError, StopIteration, ValueError, TypeError) as error:
        raise RuntimeError(f"the server did not name its map ({error!r})") from error


def role_of(actor: carla.Actor) -> str:
    return str(actor.attributes.get("role_name", ""))


def find_ego(actors: list[carla.Actor], roles: list[str]) -> carla.Actor | None:
    """Returns a vehicle with one of the roles, preferring earlier roles, or None if there is none."""
    vehicles = [actor for actor in actors if actor.type_id.startswith("vehicle.")]
    return next((actor for role in roles for actor in vehicles if role_of(actor) == role), None)


@dataclass
class Server:
    """A connection to a CARLA server, with the world that was loaded when it was opened."""

    client: carla.Client
    world: carla.World
    map_name: str

    @classmethod
    def open(cls, settings: CarlaSettings) -> "Server":
        client = greet(settings)
        world = client.get_world()
        return cls(client, world, _map_name(settings))

    def reloaded(self) -> bool:
        """Says whether a new world has been loaded.

        It queries the server, so it also proves that the server is alive.
        """
        self.world.get_settings()
        return bool(self.client.get_world().id != self.world.id)

    def is_ticking(self) -> bool:
        """Says whether the world ticks within `TICK_WAIT_S`."""
        try:
            self.world.wait_for_tick(TICK_WAIT_S)
        except RuntimeError:
            self.world.get_settings()
            return False
        return True

    def choose_mode(self, settings: CarlaSettings) -> tuple[str, str, list[carla.Actor]]:
        """Returns the mode, the reason for it unless it was set, and the actors that a killed drivewatch left."""
        synchronous, ticking = self.world.get_settings().synchronous_mode, self.is_ticking()
        # Until someone ticks, a new client is told of no actors. It can still ask for them by number.
        actors = list(self.world.get_actors() if ticking else self.world.get_actors(list(range(1, HIGHEST_ID))))
        ours = [actor for actor in actors if role_of(actor).startswith(OWN_ROLE)]
        abandoned = not (synchronous and ticking) and find_ego(ours, EGO_ROLES) is not None
        leftovers = ours if abandoned else []
        if settings.mode != "auto":
            return settings.mode, "", leftovers
        if ego := find_ego(actors, settings.roles):
            return "attach", f"there is an ego with the role '{role_of(ego)}'", leftovers
        if synchronous and not abandoned:
            return "attach", "another client ticks" if ticking else "another client made the server synchronous", []
        return "owner", "the server is idle", leftovers

    def destroy(self, actors: list[carla.Actor]) -> None:
        """Destroys actors, sensors before the vehicles that carry them."""
        ordered = sorted(actors, key=lambda actor: not actor.type_id.startswith("sensor."))
        self.client.apply_batch_sync([carla.command.DestroyActor(actor.id) for actor in ordered])
