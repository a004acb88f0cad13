"""The entries of the dashboard's list, and the folder in which they outlast a restart of the dashboard."""

import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from drivewatch.settings import DashboardSettings

log = logging.getLogger(__name__)
Point = tuple[float, dict[str, tuple[float, float]]]
"""A time, with each channel's log martingale and CUSUM."""


class Evidence(BaseModel):
    """What an entry shows when it is opened."""

    pictures: dict[str, str] = {}
    """JPEG files in base64, by their captions."""
    history: list[Point] = []
    thresholds: dict[str, float] = {}
    fired: list[str] = []


class Entry(BaseModel):
    """An alarm, or an outage in which some monitor did not judge."""

    number: int
    kind: Literal["alarm", "outage"]
    vehicle: str
    camera: str = ""
    monitor: str = ""
    monitors: list[str] = []
    """Those that an outage struck."""
    run_id: str
    reasons: list[str]
    start_s: float
    end_s: float
    """In simulation time. For an open alarm it is when it was last known to be on."""
    last_frame: int = -1
    began_at: float
    ended_at: float | None = None
    """In Unix time; None while it is open."""
    unwatched: bool = False
    """An outage has begun since the alarm was last known to be on."""
    times: int = 1
    """How many outages in quick succession it stands for."""
    version: int = 0
    """It rises whenever the evidence changes."""
    evidence: Evidence = Evidence()


class EntryFolder:
    """Keeps each entry as a file. If that fails, the list goes on in memory."""

    def __init__(self, settings: DashboardSettings) -> None:
        own = Path(tempfile.gettempdir()) / f"drivewatch-{os.getuid()}-dashboard-{settings.port}"
        folder = Path(settings.folder) if settings.folder else own
        self.folder: Path | None = None
        self.last_alive_at: float | None = None
        self.last_time_s = 0.0
        """When a dashboard last used it, on the clock and in simulation time."""
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if not settings.folder and (folder.is_symlink() or folder.stat().st_uid != os.getuid()):
                raise PermissionError("it is another user's")
            self.folder, mark = folder, folder / "dashboard-alive"
            with suppress(FileNotFoundError, ValueError):
                self.last_alive_at = mark.stat().st_mtime
                self.last_time_s = float(mark.read_text())
        except OSError as error:
            log.warning("The alarm list will not outlast a restart, since %s cannot be used: %s", folder, error)

    def load(self) -> list[Entry]:
        """Returns the entries that can be read, the oldest first."""
        entries = []
        for file in self.folder.glob("entry-*.json") if self.folder else ():
            with suppress(OSError, ValidationError):
                entries.append(Entry.model_validate_json(file.read_bytes()))
        return sorted(entries, key=lambda entry: entry.number)

    def save(self, entry: Entry) -> None:
        if self.folder:
            with suppress(OSError):
                (new := self.folder / "entry.new").write_text(entry.model_dump_json(), encoding="utf-8")
                new.replace(self.folder / f"entry-{entry.number}.json")

    def remove(self, entry: Entry) -> None:
        if self.folder:
            with suppress(OSError):
                (self.folder / f"entry-{entry.number}.json").unlink()

    def mark_alive(self, time_s: float) -> None:
        if self.folder:
            with suppress(OSError):
                (self.folder / "dashboard-alive").write_text(str(time_s))
