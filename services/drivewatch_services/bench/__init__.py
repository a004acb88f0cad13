"""`drivewatch bench`: speed and failing safe, measured through real processes and sockets."""
