"""A ROS 2 peer as CARLA would be: a reliable raw camera, a best-effort compressed one and a speedometer.

It takes orders on standard input, and prints each diagnostics message as a line of JSON.
"""

import itertools
import json
import select
import sys

import cv2
import numpy as np
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.topic import Topic

from drivewatch.images import encode
from drivewatch.settings import load_settings
from drivewatch_sim.ros2 import types
from drivewatch_sim.ros2.participant import Participant, Publication

images, dds, order = np.load(sys.argv[1]), Participant(load_settings().ros2), "nothing"
diagnostics = dds.reader(Publication("/diagnostics", "", reliable=True), types.DiagnosticArray)
front = left = speed = None
for tick in itertools.count():
    if select.select([sys.stdin], [], [], 0.05)[0]:
        order = sys.stdin.readline().strip()
    for message in diagnostics.take(10):
        if isinstance(message, types.DiagnosticArray):
            statuses = {s.name: {"level": s.level, **{v.key: v.value for v in s.values}} for s in message.status}
            print(json.dumps(statuses), flush=True)
    if order == "nothing":
        continue
    if front is None:
        front = dds.writer("/carla/hero/rgb_front/image", types.RawImage)
        topic = Topic(dds.participant, "rt/carla/hero/left/image/compressed", types.CompressedImage)
        left = DataWriter(dds.participant, topic, Qos(Policy.Reliability.BestEffort))
        speed = dds.writer("/carla/hero/speedometer", types.Float32)
    header, image = (
        types.Header(types.Time(100 + tick // 20, tick % 20 * 50_000_000), "camera"),
        images[tick % len(images)],
    )
    speed.write(types.Float32(10.0))
    front.write(
        types.RawImage(header, 360, 640, "bgra8", 0, 4 * 640, cv2.cvtColor(image, cv2.COLOR_BGR2BGRA).tobytes())
    )
    if order != "mute left":
        left.write(types.CompressedImage(header, "jpeg", encode(images[50] if order == "freeze left" else image)))
