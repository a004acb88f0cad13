"""A stand-in CARLA server for the real client. Its renderer and its motion are the embedded world's.

Run it as `python standin.py PORT MAP RELEASE`. MAP is Grid, Lights, Blocks or the path of an .xodr file, which are
towns, or else the embedded road. The extra call `standin` sets its faults and returns its state.
"""

import itertools
import math
import socket
import sys
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import msgpack
import numpy as np
from highway_env.vehicle.kinematics import Vehicle

import standin_wire as wire
from drivewatch_sim.effects import Effects
from drivewatch_sim.embedded.camera import Camera
from drivewatch_sim.embedded.scenery import scenery_named
from drivewatch_sim.scenario import Conditions
from standin_lights import RED, Lights
from standin_maps import LAYOUT, is_town, map_named
from standin_town import TownCamera

EPISODE_STREAM = 1
SETTINGS = [False, False, [False], True, 0.01, 10, 0.0, True, 3000.0, 2000.0, True]
WEATHER = [5.0, 0.0, 0.0, 10.0, 195.0, 67.0, 2.0, 0.75, 0.1, 0.0, 1.0, 0.03, 0.0331, 0.0]
RELEASE = sys.argv[3]
OLD = RELEASE == "0.9.15"
INT, FLOAT, STRING = (1, 2, 3) if OLD else (2, 3, 4)
EPISODE = wire.EPISODE - OLD
LENS = [("image_size_x", INT, "800"), ("image_size_y", INT, "600"), ("fov", FLOAT, "90"), ("sensor_tick", FLOAT, "0")]
BLUEPRINTS = {
    "vehicle.tesla.model3": [("base_type", STRING, "car")],
    "vehicle.mercedes.sprinter": [("base_type", STRING, "van")],
    "vehicle.bh.crossbike": [("base_type", STRING, "bicycle")],
    "sensor.camera.rgb": LENS,
    "sensor.camera.instance_segmentation": LENS,
    "sensor.other.collision": [],
    "sensor.other.lane_invasion": [],
}
BOUNDS = [[0, 0, 0.8], [2.4, 1, 0.8], [0, 0, 0], 0][: 3 if OLD else 4]
VAN_BOUNDS = [[0, 0, 1.3], [2.95, 1, 1.3], *BOUNDS[2:]]
STEERING_CURVE = [[0, 1], [20, 0.9], [60, 0.8], [120, 0.7]]


class Car(Vehicle):
    LENGTH, paint, height_m = 2.9, (170.0, 60.0, 50.0), 1.5


class Actor:
    def __init__(self, number, description, transform, parent):
        self.id, self.description, self.parent, self.kind = number, description, parent, description[1]
        self.attributes = {name: value for name, _, value in description[2]}
        self.control, self.car, self.lens, self.mount = [0.0] * 3, None, None, transform[0]
        self.bounds = VAN_BOUNDS if "sprinter" in self.kind else BOUNDS
        if self.kind.startswith("vehicle."):
            self.place(transform)

    def outline(self):
        _, (half_length, half_width, _), *_ = self.bounds
        return tuple(self.car.position.tolist()), (2 * half_length, 2 * half_width), math.degrees(self.car.heading)

    def place(self, transform):
        self.car = Car(None, transform[0][:2], math.radians(transform[1][1]))
        self.car.paint = tuple(np.random.default_rng(self.id).uniform(40, 220, 3).tolist())


class StandIn:
    def __init__(self, town):
        self.streams, self.lock, self.numbers = wire.Streams(), threading.RLock(), itertools.count(2)
        self.episode, self.map, self.map_changed, self.frame, self.seconds = 1, town, False, 0, 0.0
        self.settings, self.weather, self.actors, self.calls = SETTINGS, WEATHER, {}, Counter()
        self.faults = {"version": RELEASE, "late_s": 0, "missing": 0, "ignore_weather": False, "red": False}
        self.faults |= {"crash": False, "refused_spawns": 0, "gain": 0.83, "limit_kmh": 40, "large": False}
        self.trail = []
        self.faults |= {"pose_lag_s": 0, "no_instances": False, "unseen_weather": False, "frozen_lights": False}
        self.lights = Lights(map_named(town)[0])

    def call(self, name, arguments):
        if not hasattr(self, f"on_{name}"):
            raise NotImplementedError
        with self.lock:
            self.calls[name] += 1
            return getattr(self, f"on_{name}")(*arguments)

    def run(self):
        while True:
            began = time.monotonic()
            with self.lock:
                if not self.settings[0]:
                    self.step()
            time.sleep(max(0.005, began + 0.05 - time.monotonic()))

    def step(self):
        step = self.settings[2][1] if self.settings[2][0] else 0.05
        self.frame, self.seconds, records = self.frame + 1, self.seconds + step, []
        cycle_s = 14 if self.faults["frozen_lights"] else self.seconds  # all are red then
        for actor in self.actors.values():
            car = actor.car or self.actors.get(actor.parent, actor).car or Car(None, [0, 0])
            if actor.car and not self.is_dormant(car):
                throttle, steer, brake = actor.control[:3]
                lock_rad = (
                    math.radians(70) * self.faults["gain"] * np.interp(3.6 * car.speed, *np.transpose(STEERING_CURVE))
                )
                car.act({"steering": steer * lock_rad, "acceleration": 5 * throttle - 8 * brake - 0.15 * car.speed})
                moved_m = car.speed * step
                car.step(step)
                car.speed = max(0.0, car.speed)
                self.lights.note_move(car, moved_m, cycle_s)
                if car.speed > 0.5 and actor.attributes["role_name"] == "drivewatch-hero":
                    self.trail.append([*car.position.tolist(), float(car.heading)])
            light = RED if self.faults["red"] else self.lights.felt_by(car, cycle_s)
            pose = (*car.position, math.degrees(car.heading))
            records.append(
                wire.actor_record(actor.id, *pose, car.velocity, actor.control, light, self.faults["limit_kmh"])
            )
        for number, signal in self.lights.signals.items():
            records.append(wire.light_record(number, signal, self.lights.state(signal, cycle_s)))
        state = wire.episode_state(self.episode, self.seconds, step, self.map_changed, records)
        self.streams.send(EPISODE_STREAM, EPISODE, self.frame, self.seconds, state)
        self.map_changed, views = False, {}
        for sensor in self.actors.values():
            if sensor.parent in self.actors and self.streams.subscribers[sensor.id]:
                self.sense(sensor, views)

    def is_dormant(self, car):
        """A large map is awake only around a hero."""
        roles = ((each.attributes["role_name"], each.car) for each in self.actors.values() if each.car)
        heroes = (hero for role, hero in roles if "hero" in role or "ego_vehicle" in role)
        return self.faults["large"] and all(
            math.dist(hero.position, car.position) > self.settings[9] for hero in heroes
        )

    def sense(self, sensor, views):
        send, ego = partial(self.streams.send, sensor.id), self.actors[sensor.parent]
        if sensor.kind == "sensor.other.collision" and self.faults["crash"]:
            self.faults["crash"], pole = False, [0, 0, [0, "static.pole", []], BOUNDS, b"", b""]
            send(wire.COLLISION, self.frame, self.seconds, msgpack.packb([self.record(ego), pole, [1.0, 0.0, 0.0]]))
        for other in self.actors.values() if sensor.kind == "sensor.other.collision" else ():
            if other.car and other is not ego and cv2.rotatedRectangleIntersection(ego.outline(), other.outline())[0]:
                event = [self.record(ego), self.record(other), [1.0, 0.0, 0.0]]
                send(wire.COLLISION, self.frame, self.seconds, msgpack.packb(event))
        if not sensor.kind.startswith("sensor.camera"):
            return
        size = int(sensor.attributes["image_size_x"]), int(sensor.attributes["image_size_y"])
        if not sensor.lens:
            town = is_town(self.map) and TownCamera(size, map_named(self.map)[0])
            sensor.lens = town or Camera(size, LAYOUT, scenery_named("meadow")), Effects(size, 20, 0)
        weather = WEATHER if self.faults["unseen_weather"] else self.weather
        rain, fog = weather[1] / 100, max(0, weather[6] - 2) / 98
        if (ego.id, size) not in views:
            others = [actor.car for actor in self.actors.values() if actor.car and actor is not ego]
            traffic = SimpleNamespace(ego=ego.car, others=others, along=lambda car: LAYOUT.locate(*car.position)[0])
            views[ego.id, size] = sensor.lens[0].render(traffic, max(fog, 0.15 * (rain - 0.3)), 0)
        image, boxes = views[ego.id, size]
        if sensor.kind.endswith("segmentation"):
            image = cv2.rectangle(np.empty((*size[::-1], 4), np.uint8), (0, 0), size, (0, 0, 1, 255), cv2.FILLED)
            image[-3:, :, :3] = (ego.id // 256, ego.id % 256, 14)  # the bonnet
            boxes = [] if self.faults["no_instances"] else boxes
            for number, box in enumerate(sorted(boxes, key=lambda box: box.bottom)):
                image[round(box.top) : round(box.bottom), round(box.left) : round(box.right), :3] = (200, number, 14)
            send(wire.INSTANCES, self.frame, self.seconds, wire.image_payload(image))
        elif self.faults["missing"]:
            self.faults["missing"] -= 1
        else:
            conditions = Conditions(rain=rain, time_of_day=weather[4] / 15)
            image = cv2.cvtColor(sensor.lens[1]._apply(image, conditions), cv2.COLOR_BGR2BGRA)
            place = np.array(ego.car.position) - self.faults["pose_lag_s"] * ego.car.velocity
            place += sensor.mount[0] * np.array([math.cos(ego.car.heading), math.sin(ego.car.heading)])
            message = wire.RGB, self.frame, self.seconds, wire.image_payload(image), (*place, sensor.mount[2])
            threading.Timer(self.faults["late_s"], send, message).start() if self.faults["late_s"] else send(*message)

    def record(self, actor):
        streams = actor.kind.startswith("sensor.") and "lane" not in actor.kind
        return [
            actor.id,
            actor.parent,
            actor.description,
            actor.bounds,
            b"",
            self.streams.token(actor.id) if streams else b"",
        ]

    def on_standin(self, faults):
        self.faults |= faults
        actors = [
            {
                "kind": a.kind,
                "role": a.attributes["role_name"],
                "control": a.control[:3],
                "speed": a.car and a.car.speed,
                "mount": a.mount,
            }
            for a in self.actors.values()
        ]
        as_found = self.settings[:3] == SETTINGS[:3] and np.allclose(self.weather, WEATHER)
        return {
            "actors": actors,
            "calls": self.calls,
            "lights_passed": self.lights.passed,
            "red_lights_run": int(self.lights.run),
            "frame": self.frame,
            "as_found": bool(as_found),
            "synchronous": self.settings[0],
        }

    def on_trail(self):
        """The bridge's ego's x, y and heading at each tick in motion, since the last call."""
        trail, self.trail = self.trail, []
        return trail

    def on_version(self):
        return self.faults["version"]

    def on_get_episode_info(self):
        return [self.episode, [self.streams.token(EPISODE_STREAM)]]

    def on_get_sensor_token(self, stream):
        return [self.streams.token(stream)]

    def on_get_episode_settings(self):
        return self.settings

    def on_set_episode_settings(self, settings):
        self.settings = settings
        return self.frame

    def on_tick_cue(self):
        self.step()
        return self.frame

    def on_get_required_files(self, *_):
        return []

    on_query_lights_state = on_get_required_files

    def on_update_lights_state(self, *_):
        return wire.VOID

    def on_get_map_info(self):
        _, places = map_named(self.map)
        return [
            f"Carla/Maps/{Path(self.map).stem}",
            [[[x, y, 0.3], [0, math.degrees(heading), 0]] for x, y, heading in places],
        ]

    def on_get_map_data(self):
        return map_named(self.map)[0]

    def on_load_new_episode(self, name, reset_settings, _):
        self.episode, self.map, self.map_changed, self.actors = self.episode + 1, name, True, {}
        self.lights = Lights(map_named(name)[0])
        self.settings = SETTINGS if reset_settings else self.settings
        return wire.VOID

    def on_get_actor_definitions(self):
        return [
            [
                uid,
                name,
                name.replace(".", ","),
                [[*each, [], True, False] for each in (("role_name", STRING, ""), *own)],
            ]
            for uid, (name, own) in enumerate(BLUEPRINTS.items(), 1)
        ]

    def on_spawn_actor(self, description, transform, parent=0, *_):
        if self.faults["refused_spawns"]:
            self.faults["refused_spawns"] -= 1
            raise wire.Refusal("Spawn failed because of collision at spawn position")
        actor = Actor(next(self.numbers), description, transform, parent)
        self.actors[actor.id] = actor
        return self.record(actor)

    on_spawn_actor_with_parent = on_spawn_actor

    def on_get_actors_by_id(self, numbers):
        lights = [
            [n, 0, [0, "traffic.traffic_light", []], BOUNDS, b"", b""] for n in numbers if n in self.lights.signals
        ]
        return lights + [self.record(self.actors[number]) for number in numbers if number in self.actors]

    def on_get_actor_bounding_box(self, number):
        return self.actors[number].bounds

    def on_get_physics_control(self, number):
        car = self.actors[number].car
        ahead = np.array([math.cos(car.heading), math.sin(car.heading)]) * car.LENGTH / 2
        axles = [(70, car.position + ahead)] * 2 + [(0, car.position - ahead)] * 2
        wheels = [[3.5, 0.25, lock, 37, 700, 1400, 3, 20, 3000, [*(100 * at).tolist(), 37]] for lock, at in axles]
        engine = [[[0, 743]], 15000, 1, 0.15, 2, 0.35, True, 0, 10, 9, []]
        return [*engine, 1845, 0.15, [0, 0, 0], STEERING_CURVE, wheels, False]

    def on_destroy_actor(self, number):
        return self.actors.pop(number, None) is not None

    def on_apply_control_to_vehicle(self, number, control):
        self.actors[number].control = control
        return wire.VOID

    def on_get_weather_parameters(self):
        return self.weather

    def on_set_weather_parameters(self, weather):
        self.weather = self.weather if self.faults["ignore_weather"] else weather
        return wire.VOID

    def on_apply_batch(self, commands, _):
        results = []
        for ((kind, (number, *fields)),) in commands:
            results.append([[1, number]] if number in self.actors else [[0, ["no such actor"]]])
            if number not in self.actors:
                continue
            if kind == 1:
                self.on_destroy_actor(number)
            elif kind == 2:
                self.calls["control"] += 1
                self.on_apply_control_to_vehicle(number, *fields)
            elif kind == 6:
                self.actors[number].place(*fields)
        return results


if __name__ == "__main__":
    server = StandIn(sys.argv[2])
    wire.accept_for_ever(
        socket.create_server(("127.0.0.1", int(sys.argv[1]))), partial(wire.serve_calls, call=server.call)
    )
    print("listening", flush=True)
    server.run()
