"""What every part of drivewatch shares: messages, bus, settings, bundles and drives."""

import os

# A tiny JPEG can declare a huge picture. OpenCV reads this limit once, when it is first imported.
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(3840 * 2160))
