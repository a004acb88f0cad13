"""Building a drive's report as its verdicts go by."""

import math
from pathlib import Path

from drivewatch.bundle import Bundle
from drivewatch.drives import DEFAULT_FPS, Drive, Sample
from drivewatch.drives.recorded import RecordedDrive
from drivewatch.episodes import Episode, EpisodeTracker
from drivewatch.manifest import FROZEN
from drivewatch.messages import MonitorVerdict, Stream, Verdict
from drivewatch_evaluation.reports.drive_report import Calibration, DriveReport, LabelledShift, Run
from drivewatch_evaluation.reports.illustrator import Illustrator
from drivewatch_evaluation.reports.overlays import INTO_ALARM_S, unfamiliar_part

ILLUSTRATED_EPISODES = 100


def as_typed(folder: Path) -> str:
    """Returns a folder's path as it would be typed here: from the working folder, if it lies within that."""
    folder = folder.absolute()
    typed = str(folder.relative_to(Path.cwd())) if Path.cwd() in folder.parents else str(folder)
    return f"./{typed}" if typed.startswith("-") else typed


class ReportBuilder:
    """Builds a drive's report from its verdicts. With `illustrated` it also keeps images and curves."""

    def __init__(self, name: str, bundle: Bundle, folder: Path, illustrated: bool, start_s: float = 0.0) -> None:
        """Verdicts before `start_s` count only for the true start of an episode that lasts beyond it."""
        self.report, self.bundle = DriveReport(name, bundle=as_typed(folder)), bundle
        self.illustrator = Illustrator(bundle) if illustrated else None
        self.start_s, self.episodes = start_s or -math.inf, EpisodeTracker()
        self.listed: set[Episode] = set()
        self.started: dict[tuple[str, Stream, str], bool] = {}
        """For each monitor, stream and run, whether its latest verdict was past `starting`."""
        self.shift = ""

    def read_from(self, drive: Drive, name: str, stream: Stream, camera: str, fps: float) -> None:
        """Takes the drive's remarks, and how `calibrate` would read it. `camera` and `fps` are the user's options."""
        self.report.remarks = drive.remarks
        if isinstance(drive, RecordedDrive):
            streams = drive.recording.frame_counts
            if sum(each.camera == stream.camera for each in streams) > 1:
                return  # `calibrate` takes no stretch of several vehicles
            camera = stream.camera if len(streams) > 1 else ""
        if self.bundle.manifest.scene.pretrained:
            options = [f"--camera={camera}" if camera else "", f"--fps={fps:g}" if fps != DEFAULT_FPS else ""]
            self.report.calibration = Calibration(self.report.bundle, name, tuple(filter(None, options)))

    def unfinished_starts(self) -> list[str]:
        """Returns a note for each monitor that a run ended too soon for."""
        monitors = dict.fromkeys(monitor for (monitor, _, _), started in self.started.items() if not started)
        return [f"a run ended while the {monitor.removesuffix('s')} monitor was still starting" for monitor in monitors]

    def note(self, sample: Sample, verdict: MonitorVerdict) -> None:
        """Takes the next verdict, with the frame that it is about."""
        report, episode = self.report, self.episodes.update(verdict)
        if episode and isinstance(verdict, Verdict) and verdict.grid and verdict.time - episode.start_s <= INTO_ALARM_S:
            report.places[episode] = unfamiliar_part(verdict.grid)
        if episode and isinstance(verdict, Verdict) and FROZEN in verdict.reasons:
            report.unchanged_m[episode] = max(verdict.unchanged_m, report.unchanged_m.get(episode, 0.0))
        if self.illustrator:
            if episode and verdict.alarm and (episode in report.images or len(self.listed) < ILLUSTRATED_EPISODES):
                self.illustrator.add_to(report.images.setdefault(episode, {}), episode.start_s, sample, verdict)
            self.illustrator.remember(sample, verdict)
        if verdict.time < self.start_s:
            report.images = {each: images for each, images in report.images.items() if self._may_be_listed(each)}
            return
        report.verdicts[verdict.monitor] += 1
        self.started[verdict.monitor, verdict.stream, verdict.run_id] = verdict.state != "starting"
        if episode and episode not in self.listed:
            self.listed.add(episode)
            report.episodes.append(episode)
        if isinstance(verdict, Verdict):
            self._note_frame(sample, verdict)
        if self.illustrator and report.runs and report.runs[-1].run_id == verdict.run_id:
            report.runs[-1].traces[verdict.monitor].add(verdict)

    def _may_be_listed(self, episode: Episode) -> bool:
        return episode.ended_s is None or episode in self.listed

    def _note_frame(self, sample: Sample, verdict: Verdict) -> None:
        report = self.report
        report.skipped += verdict.skipped
        report.alarmed_frames += verdict.alarm
        report.without_speed += FROZEN in verdict.unchecked
        if not report.runs or report.runs[-1].run_id != verdict.run_id:
            report.runs.append(Run(verdict.run_id, verdict.time, verdict.time))
            self.shift = ""
        run, shift = report.runs[-1], "+".join(sample.shift or [])
        run.end_s = max(run.end_s, verdict.time)
        if self.illustrator is None:
            return
        run.clock.tick(verdict.time)
        if shift:
            if shift != self.shift:
                run.shifts.append(LabelledShift(shift, verdict.time, verdict.time))
            run.shifts[-1].end_s = verdict.time
            if len(run.shifts) <= ILLUSTRATED_EPISODES:
                self.illustrator.add_to(run.shifts[-1].pictures, run.shifts[-1].start_s, sample, verdict)
        self.shift = shift
