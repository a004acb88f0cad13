"""`drivewatch objects`: fitting and evaluating the object checker."""
