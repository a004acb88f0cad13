"""ROS 2 over real DDS, in a network that has nothing but loopback."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore

from compose_engine import private_host
from drivewatch.images import encode
from drivewatch.sensor_messages import speed_of
from drivewatch_sim.ros2 import types
from drivewatch_sim.ros2.source import _jpeg_of
from drivewatch_sim.ros2.topic_choice import camera_patterns, candidates
from support import ROOT, decoded, eventually, need, observe

STORE = get_typestore(Stores.ROS2_HUMBLE)


def ros(name, *fields):
    return STORE.types[name.replace("/", "/msg/")](*fields)


def as_ours(model, message):
    assert model.__idl_typename__ == message.__msgtype__.replace("/msg/", "::msg::dds_::") + "_"
    return model.deserialize(bytes(STORE.serialize_cdr(message, message.__msgtype__)))


def test_the_wire_types_are_those_of_rosbags():
    header, data = ros("std_msgs/Header", ros("builtin_interfaces/Time", 7, 9), "odd"), np.arange(16, dtype=np.uint8)
    ours = types.Header(types.Time(7, 9), "odd")
    raw = as_ours(types.RawImage, ros("sensor_msgs/Image", header, 2, 2, "rgb8", 0, 8, data))
    assert raw == types.RawImage(ours, 2, 2, "rgb8", 0, 8, data.tolist())
    assert _jpeg_of(raw) == encode(np.ascontiguousarray(data.reshape(2, 8)[:, :6].reshape(2, 2, 3)[..., ::-1]))
    compressed = as_ours(types.CompressedImage, ros("sensor_msgs/CompressedImage", header, "jpeg", data))
    assert compressed == types.CompressedImage(ours, "jpeg", data.tolist())
    assert as_ours(types.Float32, ros("std_msgs/Float32", 2.5)).data == 2.5
    assert as_ours(types.Float64, ros("std_msgs/Float64", 0.1)).data == 0.1
    twist = ros(
        "geometry_msgs/Twist", ros("geometry_msgs/Vector3", 3.0, 4.0, 0.0), ros("geometry_msgs/Vector3", 1.0, 1.0, 1.0)
    )
    assert as_ours(types.TwistStamped, ros("geometry_msgs/TwistStamped", header, twist)).twist.linear.y == 4
    pose = ros(
        "geometry_msgs/Pose",
        ros("geometry_msgs/Point", 9.0, 9.0, 9.0),
        ros("geometry_msgs/Quaternion", 9.0, 9.0, 9.0, 9.0),
    )
    parts = (
        ros("geometry_msgs/PoseWithCovariance", pose, np.ones(36)),
        ros("geometry_msgs/TwistWithCovariance", twist, np.ones(36)),
    )
    assert speed_of(as_ours(types.Odometry, ros("nav_msgs/Odometry", header, "car", *parts))) == 5
    status = types.DiagnosticStatus(2, "a", "bc", "def", [types.KeyValue("k", "v")])
    (read,) = STORE.deserialize_cdr(
        types.DiagnosticArray(ours, [status]).serialize(), "diagnostic_msgs/msg/DiagnosticArray"
    ).status
    assert (read.level, read.name, read.message, read.hardware_id, read.values[0].value) == (
        read.ERROR,
        "a",
        "bc",
        "def",
        "v",
    )


@pytest.mark.parametrize(
    ("topics", "expected"),
    [
        (
            ["/carla/ego_vehicle/rgb_view/image", "/carla/ego_vehicle/rgb_front/image"],
            ["/carla/ego_vehicle/rgb_front/image"],
        ),
        (["/carla/hero/depth_front/image", "/carla/hero/rgb/image"], ["/carla/hero/rgb/image"]),
        (["/carla//actor12/image"], ["/carla//actor12/image"]),
        (["/carla/hero/a/image", "/carla/hero/b/image"], ["/carla/hero/a/image", "/carla/hero/b/image"]),
        (["/camera/image_raw"], []),
    ],
)
def test_carlas_topics_are_found_by_default(defaults, topics, expected):
    assert candidates(camera_patterns(defaults, "ego", "front"), topics) == expected


@pytest.mark.parametrize(
    ("encoding", "step", "cause"), [("32FC1", 8, "encoding is '32FC1'"), ("bgra8", 9, "does not match")]
)
def test_an_image_that_cannot_be_read_says_why(encoding, step, cause):
    with pytest.raises(ValueError, match=cause):
        _jpeg_of(types.RawImage(types.Header(types.Time(0, 0), ""), 2, 2, encoding, 0, step, bytes(16)))


def test_images_come_in_and_diagnostics_go_out(start, config, tmp_path, defaults):
    need(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2, for a namespace")
    np.save(tmp_path / "images.npy", decoded(observe(seconds=5)))
    ros2 = '[source]\nkind = "ros2"\n[objects]\nrun = "never"\n[cameras.front]\n[cameras.left]\n'
    config.write_text(f'bundle = "{defaults.bundle_path}"\n{config.read_text()}{ros2}')
    command = [sys.executable, ROOT / "tests" / "ros2_peer.py", tmp_path / "images.npy"]
    with private_host(), subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def scene_becomes(order, level, **values):
            print(order, file=peer.stdin, flush=True)

            def reached():
                status = json.loads(peer.stdout.readline())["drivewatch/ego/scene"]
                assert (status["level"] == 0) == (status["state"] == "clear")
                return status["level"] == level and values.items() <= status.items()

            eventually(reached)

        try:
            run = start("up", "--config", config)
            services = run.services()
            assert {"controller", "supervisor"}.isdisjoint(services)
            scene_becomes("nothing", 1)
            run.says("waiting for a topic like /carla/")
            scene_becomes("calm", 0)
            scene_becomes("freeze left", 2, reasons="frozen", cameras="left")
            scene_becomes("calm", 0)
            scene_becomes("mute left", 3, cameras="left")
            scene_becomes("calm", 0)
            services["scene-monitor"].suspend()
            scene_becomes("calm", 3)
            services["scene-monitor"].resume()
            listed = subprocess.check_output(["ss", "--udp", "--all", "--numeric", "--no-header"], text=True)
            assert listed and all("%lo:" in line for line in listed.splitlines()), listed
        finally:
            peer.kill()
