"""A service as the launcher starts it: settings on standard input, and when it was ready on standard output."""

import os
import sys
import threading
import time
from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.settings import Settings
from drivewatch_services.live.runner import serve, stop_on_signals
from drivewatch_services.live.services import all_services
from drivewatch_services.logs import FILE_VARIABLE, VERBOSE_VARIABLE, configure_logging, failure_logged

READY = "ready"
GRACE_S = 3.0


def _follow_launcher(stop: threading.Event, grace_s: float) -> None:
    """Stops this service when the launcher is gone, by force after `grace_s`.

    Standard input closes then, however the launcher died.
    """
    os.read(sys.stdin.fileno(), 1)
    stop.set()
    time.sleep(grace_s)
    os._exit(1)


def main() -> None:
    """Runs the service that the first argument names."""
    stop = stop_on_signals()
    settings = Settings.model_validate_json(sys.stdin.readline())
    spec, log_file = all_services(settings)[sys.argv[1]], os.environ.get(FILE_VARIABLE)
    configure_logging(
        spec.name, os.environ.get(VERBOSE_VARIABLE) == "1", Path(log_file) if log_file else None, plain=True
    )
    grace_s = GRACE_S + spec.timeout_s
    threading.Thread(target=_follow_launcher, args=(stop, grace_s), daemon=True).start()
    try:
        with failure_logged():
            serve(spec, settings, stop, lambda: print(READY, f"{time.monotonic():.6f}", flush=True))
    except (UserError, OSError) as error:
        print(error, flush=True)
        sys.exit(1)


if __name__ == "__main__":
    main()
