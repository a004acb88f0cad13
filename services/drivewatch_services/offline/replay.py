"""`drivewatch replay` in lock step."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from drivewatch.drives import open_drive
from drivewatch.drives.recorded import RecordedDrive
from drivewatch.errors import UserError
from drivewatch.messages import Frame, ObjectVerdict, Verdict
from drivewatch.node import Sender
from drivewatch.settings import Settings
from drivewatch_monitor.objects.checker import checker_for
from drivewatch_services.offline.as_run import AsRun
from drivewatch_services.offline.lockstep import TimedMonitor, signed
from drivewatch_services.reports.account import Account, Accountant
from drivewatch_services.sources import bundle_for

LEAD_S = 2.0


@dataclass(frozen=True)
class Choices:
    as_run: bool = False
    objects: bool = True
    """Run the object checker too, where the settings have one."""
    illustrated: bool = False


class Replay:
    """Frames before `source.start_s` are judged too and only not told, so a verdict is the same wherever one starts."""

    def __init__(self, path: Path, name: str, settings: Settings, choices: Choices) -> None:
        self.drive, self.settings, self.choices = open_drive(path, settings.camera.fps), settings, choices
        self.bundle = bundle_for(self.drive, settings)
        self.accountant = Accountant(name, self.bundle, choices.illustrated)
        self.rerun = None
        if choices.as_run:
            if not isinstance(self.drive, RecordedDrive):
                raise UserError(f"--as-run needs the .mcap recording of a live run, and {name} is none")
            self.rerun = AsRun(self.drive.recording, self.bundle)

    def _judged(self) -> Iterator[tuple[Frame, Verdict | ObjectVerdict, list[str] | None]]:
        checker = checker_for(self.settings) if self.choices.objects and self.settings.checks_objects else None
        sender = Sender("object-checker/replay")
        if self.rerun:
            for frame, verdict in self.rerun.verdicts():
                yield frame, verdict, None
                if checker and (checked := signed(sender, checker.verdict, frame)):
                    yield frame, checked, None
            return
        judge = TimedMonitor(self.bundle)
        for sample in self.drive.samples():
            frame = judge.frame_of(sample)
            yield frame, judge(frame), sample.shift
            if checker and (checked := signed(sender, checker.verdict, sample.frame)):
                yield sample.frame, checked, None

    def verdicts(self) -> Iterator[Verdict | ObjectVerdict]:
        account, start_s = self.accountant.account, self.settings.source.start_s
        for frame, verdict, shift in self._judged():
            if frame.time >= start_s or not start_s:
                self.accountant.note(frame, verdict, shift)
                yield verdict
        if not account.frames:
            raise UserError(f"{account.name} ends before {start_s:g} s")
        account.notes = [*(self.rerun or self.drive).notes, *self.accountant.unfinished_starts()]


def account_of(path: Path, name: str, settings: Settings, choices: Choices) -> Account:
    replay = Replay(path, name, settings, choices)
    for _ in replay.verdicts():
        pass
    return replay.accountant.account


def before_alarm(number: int, path: Path, settings: Settings, as_run: bool) -> float:
    """The time shortly before a drive's scene alarm of this number, counted from 1."""
    replay = Replay(path, str(path), settings, Choices(as_run, objects=False))
    account = replay.accountant.account
    for _ in replay.verdicts():
        if len(alarms := account.alarms("scene")) >= number:
            return max(0.0, alarms[-1].start_s - LEAD_S)
    raise UserError(f"{path} has {len(account.alarms('scene'))} scene alarms, so there is no alarm {number}")
