"""Calls an agent as the CARLA leaderboard 2 does, on two routes. It runs on Python 3.8, with the real 0.9.15 client.

Run it as `python leaderboard_standin.py PORT AGENT_FILE`. It prints each tick's time, speed, throttle and brake.
"""

import importlib
import json
import queue
import sys
from pathlib import Path

import carla
import numpy as np

port, agent_file = int(sys.argv[1]), Path(sys.argv[2])
sys.path.insert(0, str(agent_file.parent))
module = importlib.import_module(agent_file.stem)
client = carla.Client("127.0.0.1", port, 1)
client.set_timeout(60)
world = client.get_world()
settings = world.get_settings()
settings.synchronous_mode, settings.fixed_delta_seconds = True, 0.05
world.apply_settings(settings)
library = world.get_blueprint_library()

for route in range(2):
    agent = getattr(module, module.get_entry_point())("127.0.0.1", port, 0)
    agent.setup("my-config")
    world.set_weather(carla.WeatherParameters(sun_azimuth_angle=195, fog_density=2))
    hero = world.spawn_actor(library.find("vehicle.tesla.model3"), world.get_map().get_spawn_points()[3])
    cameras = {}
    for spec in agent.sensors():
        if spec["type"] == "sensor.camera.rgb":
            blueprint = library.find(spec["type"])
            blueprint.set_attribute("image_size_x", str(spec["width"]))
            blueprint.set_attribute("image_size_y", str(spec["height"]))
            camera, images = world.spawn_actor(blueprint, carla.Transform(), attach_to=hero), queue.Queue()
            camera.listen(images.put)
            cameras[spec["id"]] = camera, images
    while any(images.empty() for _, images in cameras.values()):
        world.tick()
    for tick in range(20 if route else 90):
        if tick == 45:
            world.set_weather(carla.WeatherParameters(precipitation=90, sun_azimuth_angle=195, fog_density=2))
        frame, speed = world.tick(), hero.get_velocity().length()
        data = {
            each["id"]: (frame, {"speed": speed}) for each in agent.sensors() if each["type"] == "sensor.speedometer"
        }
        for name, (_, images) in cameras.items():
            image = images.get(timeout=60)
            while image.frame < frame:
                image = images.get(timeout=60)
            data[name] = frame, np.frombuffer(image.raw_data, np.uint8).reshape(image.height, image.width, 4).copy()
        control = agent.run_step(data, tick / 20)
        hero.apply_control(control)
        print(json.dumps([route, tick, speed, control.throttle, control.brake]), flush=True)
    agent.destroy()
    for camera, _ in cameras.values():
        camera.stop()
        camera.destroy()
    hero.destroy()
