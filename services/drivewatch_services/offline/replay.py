"""`drivewatch replay` in lock step."""

import time
from collections.abc import Iterator

from drivewatch.drives import Drive
from drivewatch.drives.recorded import RecordedDrive
from drivewatch.errors import UserError
from drivewatch.messages import ObjectVerdict, Verdict
from drivewatch.node import Sender
from drivewatch.settings import Settings
from drivewatch_monitor.objects.checker import checker_for
from drivewatch_services.offline.as_run import AsRun
from drivewatch_services.offline.lockstep import TimedMonitor
from drivewatch_services.offline.summary import summarise
from drivewatch_services.sources import bundle_for


class Replay:
    def __init__(self, drive: Drive, settings: Settings, as_run: bool) -> None:
        self.drive, self.settings, self.bundle = drive, settings, bundle_for(drive, settings)
        self.rerun = None
        if as_run:
            if not isinstance(drive, RecordedDrive):
                raise UserError("--as-run needs the .mcap recording of a live run")
            self.rerun = AsRun(drive.recording, self.bundle)

    @property
    def notes(self) -> list[str]:
        return (self.rerun or self.drive).notes

    def scene(self) -> Iterator[Verdict]:
        if self.rerun:
            return self.rerun.verdicts()
        return map(TimedMonitor(self.bundle), (sample.frame for sample in self.drive.samples()))

    def objects(self) -> Iterator[ObjectVerdict]:
        if self.rerun:
            raise UserError("--as-run repeats the scene monitor alone")
        if not self.settings.checks_objects:
            raise UserError(f"{self.settings.bundle_path} holds no object detector, or the settings turn it off")
        checker, sender = checker_for(self.settings), Sender("object-checker/replay")
        for sample in self.drive.samples():
            began = time.perf_counter()
            if verdict := checker.verdict(sample.frame):
                sender.sign(verdict, (time.perf_counter() - began) * 1000)
                yield verdict

    def summary(self) -> Iterator[str]:
        yield from summarise(self.scene(), "Frames")
        if self.settings.checks_objects and not self.rerun:
            yield from summarise(self.objects(), "Looks for objects")
