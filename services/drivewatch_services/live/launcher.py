"""A whole run, told in the terminal."""

import os
import sys
import threading
import webbrowser
from contextlib import closing

from drivewatch.messages import HealthAlarm
from drivewatch.settings import Settings
from drivewatch_services.live.narrator import Narrator
from drivewatch_services.live.runner import stop_on_signals
from drivewatch_services.live.system import System


def launch(settings: Settings) -> None:
    """Run the whole system until the source ends, Ctrl-C or SIGTERM."""
    narrator, stop = Narrator(), stop_on_signals()
    with closing(System(settings, stop, narrator.say)) as system:
        system.start(Narrator.INPUTS)
        if stop.is_set():
            return
        narrator.say(
            "Running: " + ", ".join(f"{name} (pid {each.popen.pid})" for name, each in system.children.items())
        )
        narrator.say(f"Alarms are on {settings.bus.gateway}. Ctrl-C stops everything.")
        if settings.dashboard.enabled:
            narrator.say(f"The dashboard is at {settings.dashboard.url}")
            if settings.dashboard.open_browser and _on_a_desktop():
                threading.Thread(target=webbrowser.open, args=(settings.dashboard.url,), daemon=True).start()
        while system.running:
            narrator.show(system.tend())
        # The bridge goes first, and its going is no news.
        narrator.show(message for message in system.end_source() if not isinstance(message, HealthAlarm))
        narrator.sum_up()


def _on_a_desktop() -> bool:
    """Without a display, `webbrowser` would start a text browser in this very terminal."""
    return sys.stdout.isatty() and (sys.platform == "darwin" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)))
