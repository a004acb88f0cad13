"""What a drive showed: its alarms, as text, files and one HTML page."""
