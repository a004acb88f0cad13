"""ROS 2 over plain DDS: cameras as a source, and alarms as diagnostics. Needs the `ros2` extra, and no ROS."""
