"""Launching a live run, and showing it in the terminal."""

import os
import sys
import threading
import webbrowser
from contextlib import closing
from tempfile import TemporaryDirectory

from drivewatch.errors import UserError
from drivewatch.messages import HealthAlarm
from drivewatch.settings import Settings
from drivewatch_services.live.console import ConsoleReporter, shown_topics
from drivewatch_services.live.runner import stop_on_signals
from drivewatch_services.live.services import enabled_services
from drivewatch_services.live.system import System


def launch(settings: Settings) -> None:
    """Runs the whole system until the source ends, Ctrl-C or SIGTERM."""
    if settings.recording.around_s and not settings.recording.path:
        raise UserError("--around and `recording.around_s` need a recording; give --record")
    reporter, stop = ConsoleReporter(), stop_on_signals()
    with TemporaryDirectory(prefix="drivewatch-") as folder, closing(System(settings, stop)) as system:
        settings.dashboard.folder = settings.dashboard.folder or folder
        system.start(shown_topics(enabled_services(settings)))
        if stop.is_set():
            return
        reporter.print(
            "Running: " + ", ".join(f"{name} (pid {each.popen.pid})" for name, each in system.children.items())
        )
        reporter.print(f"Alarms are on {settings.bus.gateway}. Ctrl-C stops everything.")
        if settings.dashboard.enabled:
            reporter.print(f"The dashboard is at {settings.dashboard.url}")
            if settings.dashboard.open_browser and _on_a_desktop():
                threading.Thread(target=webbrowser.open, args=(settings.dashboard.url,), daemon=True).start()
        while system.running:
            reporter.show(system.poll())
        # The bridge is stopped first, so a health alarm about it is not shown.
        reporter.show(message for message in system.end_source() if not isinstance(message, HealthAlarm))
        reporter.sum_up()


def _on_a_desktop() -> bool:
    """Returns whether this is a terminal on a graphical desktop.

    Without a display, `webbrowser` would start a text browser in this very terminal.
    """
    return sys.stdout.isatty() and (sys.platform == "darwin" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)))
