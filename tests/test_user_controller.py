"""The user's own steering network, as an ONNX file or a Python function."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from drivewatch.errors import UserError
from drivewatch.settings import load_settings
from drivewatch_controller.user_controllers import open_user_controller
from support import ROOT, Subscriber, cli, eventually

IMAGE = np.dstack([np.full((360, 640), level, np.uint8) for level in (10, 20, 200)])
IMAGE[:144] = 0


def write_model(path, shape, weights, kind=TensorProto.FLOAT):
    """Its output is the mean of its input times the weights."""
    nodes = [
        helper.make_node("Cast", ["image"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["floats", "weights"], ["weighted"]),
        helper.make_node("ReduceMean", ["weighted"], ["steering"]),
    ]
    inputs = [helper.make_tensor_value_info("image", kind, shape)]
    outputs = [helper.make_tensor_value_info("steering", TensorProto.FLOAT, None)]
    graph = helper.make_graph(
        nodes, "pilot", inputs, outputs, [numpy_helper.from_array(np.float32(weights), "weights")]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def controller(**stated):
    return open_user_controller(load_settings(controller=stated).controller, (640, 360), "cpu")


def test_the_manuals_example_crops_orders_and_scales_as_it_says(tmp_path):
    write_model(tmp_path / "pilot.onnx", ["batch", 3, 66, 200], [[[3]], [[0]], [[0]]])
    (tmp_path / "a.toml").write_text(
        re.findall(r"```toml\n(.*?)```", (ROOT / "docs/guard.md").read_text(), re.DOTALL)[1]
    )
    pilot = open_user_controller(load_settings(tmp_path / "a.toml").controller, (640, 360), "cpu")
    assert pilot.steer(IMAGE) == pytest.approx(200 / 255, rel=1e-3)


def test_channels_last_bytes_grey_and_normalisation(tmp_path):
    stated = {"size": [32, 16], "crop": [0, 0.5, 1, 1], "output_scale": 0.01}
    bytes_last = write_model(tmp_path / "a.onnx", [1, 16, 32, 3], [3, 0, 0], TensorProto.UINT8)
    assert controller(model=bytes_last, channels="bgr", **stated).steer(IMAGE) == pytest.approx(0.1)
    grey = write_model(tmp_path / "b.onnx", [1, 1, 16, 32], 1)
    assert controller(model=grey, channels="grey", scale=2, mean=[46], std=[4], **stated).steer(IMAGE) == pytest.approx(
        0.25
    )


@pytest.mark.parametrize(
    ("shape", "stated", "cause"),
    [
        ([1, 3, 66, 200], {"size": [66, 200]}, r"shape \[1, 3, 66, 200\], and \[controller\] states 66x200"),
        ([1, 3, 66, 200], {"channels": "grey"}, "with 1 channels"),
        ([1, 3, 66, 200], {"scale": 0}, "state controller.scale"),
        ([1, 3, 66, 200], {"channels": ""}, "`channels`"),
        ([1, 3, 66, 200], {"size": []}, "`size`"),
        ([1, 3, 66, 200], {"crop": [0, 1, 1, 0.5]}, "`crop`"),
        ([1, 3, 66, 200], {"mean": [1, 2]}, "`mean` and `std`"),
        (["n", "a", "b", "c"], {}, "state controller.layout"),
        ([1, 3, 66, 200], {"function": "a:b"}, "either"),
        (None, {}, "cannot be loaded"),
    ],
    ids=str,
)
def test_a_wrong_input_spec_is_a_clear_error(tmp_path, shape, stated, cause):
    path = write_model(tmp_path / "a.onnx", shape, 1)
    if shape is None:
        path.write_text("no model")
    with pytest.raises(UserError, match=cause):
        controller(**{"model": path, "size": [200, 66], "channels": "rgb", "scale": 1} | stated)


@pytest.mark.parametrize(
    ("body", "cause"),
    [("return [1, 2]", "one number"), ("pass", "gave None"), ("1 / 0", "ZeroDivision"), ("(", "Syntax")],
)
def test_a_function_that_cannot_steer_is_a_clear_error(tmp_path, body, cause):
    (path := tmp_path / f"pilot_{abs(hash(body))}.py").write_text(f"def steer(image):\n    {body}\n")
    with pytest.raises(UserError, match=cause):
        controller(function=f"{path}:steer", channels="rgb")


def test_the_users_function_drives_in_evaluate_and_up(start, config, tmp_path):
    (tmp_path / "pilot.py").write_text(
        "import pathlib\ndef steer(image):\n    print('a line of their own')\n"
        "    assert not pathlib.Path(__file__).with_name('broken').exists()\n    return 0.3\n"
    )
    config.write_text(config.read_text() + '[controller]\nfunction = "pilot.py:steer"\nchannels = "rgb"\n')
    config.write_text(config.read_text() + '[steering]\nrun = "never"\n')  # it would stop this pilot at once
    figures = json.loads(cli("evaluate", "--nominal-hours", 0.001, "--json", "--config", config).stdout)
    assert figures["lane_keeping"]["departures"] >= 1
    with Subscriber(load_settings(config).bus.gateway) as gateway:
        run = start("up", "--config", config, "--scenario", "nominal")
        run.says("car driving")
        (tmp_path / "broken").touch()
        run.says(r"car stopped \(no steering\)")
        eventually(lambda: "AssertionError" in gateway.next("alarm.health")["problems"].get("controller", ""))
