"""Reading the image and speed messages of ROS and Foxglove, whether they come live or from a bag."""

import math
from typing import Any

import cv2
import numpy as np

from drivewatch.images import Image, check_size, decode

SPEED_FRESH_S = 2.0
"""How long a speed message counts as the vehicle's speed."""

ENCODINGS: dict[str, tuple[int, int | None]] = {
    "bgr8": (3, None),
    "8uc3": (3, None),
    "rgb8": (3, cv2.COLOR_RGB2BGR),
    "bgra8": (4, cv2.COLOR_BGRA2BGR),
    "8uc4": (4, cv2.COLOR_BGRA2BGR),
    "rgba8": (4, cv2.COLOR_RGBA2BGR),
    "mono8": (1, cv2.COLOR_GRAY2BGR),
    "8uc1": (1, cv2.COLOR_GRAY2BGR),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2BGR),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2BGR),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2BGR),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2BGR),
    "yuv422": (2, cv2.COLOR_YUV2BGR_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2BGR_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2BGR_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2BGR_YUY2),
}
"""Each encoding of a raw image, with its bytes for a pixel and its conversion to BGR."""


def image_of(message: Any) -> Image:
    """Returns the BGR image of a raw or a compressed message. Raises ValueError if it has none that can be read."""
    data = bytes(message.data)
    if not hasattr(message, "encoding"):
        return decode(data)
    if message.encoding.lower() not in ENCODINGS:
        raise ValueError(f"its encoding is '{message.encoding[:40]}', and must be one of {', '.join(ENCODINGS)}")
    (depth, conversion), width, height = ENCODINGS[message.encoding.lower()], message.width, message.height
    check_size((width, height))
    fits = 0 < width * depth <= message.step and 0 < height * message.step <= len(data)
    if not fits or (depth == 2 and width % 2):
        raise ValueError("its data does not match its size")
    rows = np.frombuffer(data, np.uint8, height * message.step).reshape(height, message.step)
    pixels = rows[:, : width * depth].reshape(height, width, depth)
    return np.ascontiguousarray(pixels) if conversion is None else cv2.cvtColor(pixels, conversion)


def speed_of(message: Any) -> float:
    """Returns the speed in a plain number, a vehicle's status, a twist or an odometry."""
    for field in ("data", "velocity", "longitudinal_velocity"):
        if hasattr(message, field):
            return float(getattr(message, field))
    while hasattr(message, "twist"):
        message = message.twist
    return math.hypot(message.linear.x, message.linear.y, message.linear.z)
