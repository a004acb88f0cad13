"""Replaying drives past the monitors, in lock step."""

import logging
import secrets
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from drivewatch.bundle import bundle_files, load_bundle
from drivewatch.drives import Sample, check_fps, open_drive
from drivewatch.drives.paths import drive_paths, files_read_for, passed_over
from drivewatch.drives.recorded import RecordedDrive
from drivewatch.drives.rigs import choose_drives
from drivewatch.episodes import EpisodeTracker
from drivewatch.errors import UserError
from drivewatch.messages import MonitorVerdict, Stream
from drivewatch.node import NodeSpec
from drivewatch.progress import ProgressBar, no_progress
from drivewatch.settings import Settings, given_settings
from drivewatch.topics import SCENE_MONITOR
from drivewatch_evaluation.as_run import AsRun
from drivewatch_evaluation.clips import ClipOptions, ClipWriter
from drivewatch_evaluation.reports.builder import ReportBuilder
from drivewatch_evaluation.reports.drive_report import DriveReport
from drivewatch_evaluation.reports.export import write_alarms
from drivewatch_evaluation.reports.triage import RankedDrive, worst_first
from drivewatch_pipeline.lockstep import LockStep, monitor_specs
from drivewatch_pipeline.outputs import PathLike, as_paths, check_output
from drivewatch_pipeline.sources import bundle_for, first_sample, settings_for
from drivewatch_pipeline.workers import workers_at

log = logging.getLogger(__name__)
LEAD_S = 2.0


@dataclass(frozen=True)
class ReplayOptions:
    """How a drive is replayed."""

    as_run: bool = False
    monitors: Collection[str] | None = None
    """The names of the monitors to run; None is all that the settings enable."""
    illustrated: bool = False
    clips: ClipOptions | None = None
    batch: str = ""
    """Drives of one batch share their monitors' models, where one thread replays them."""


_loaded = threading.local()


def _specs_for(settings: Settings, options: ReplayOptions) -> list[NodeSpec]:
    """Returns the monitors' entries. They load their models once, which takes as long as judging seconds of a drive."""
    if not options.batch:
        return monitor_specs(settings, options.monitors)
    if getattr(_loaded, "batch", "") != options.batch:
        _loaded.batch, _loaded.specs = options.batch, {}
    if (key := settings.model_dump_json()) not in _loaded.specs:
        _loaded.specs[key] = monitor_specs(settings, options.monitors)
    specs: list[NodeSpec] = _loaded.specs[key]
    return specs


class Replay:
    """Replays one drive. Frames before `source.start_s` are judged too, so a verdict is the same from any start."""

    def __init__(self, path: Path, name: str, settings: Settings, options: ReplayOptions, number: int = 0) -> None:
        """`number` is its place among several drives, which keeps the names of their clips apart."""
        camera = settings.source.camera
        self.settings = settings = settings.for_one_camera(camera) if camera else settings
        self.drive, self.name, self.options = open_drive(path, settings.camera.fps, camera), name, options
        self.builders: dict[Stream, ReportBuilder] = {}
        self.clips: dict[Stream, ClipWriter] = {}
        self.clip_name = f"{number}-{path.resolve().stem}" if number else path.resolve().stem
        self._builder_for(first_sample(self.drive))
        self.runner, self.as_run = LockStep(_specs_for(settings_for(self.drive, settings), options)), None
        if options.as_run:
            if not isinstance(self.drive, RecordedDrive):
                raise UserError(f"--as-run needs the .mcap recording of a live run, and {name} is none")
            self.as_run = AsRun(self.drive, self.runner)

    @property
    def reports(self) -> list[DriveReport]:
        """Returns a report for each stream that has been seen."""
        return [builder.report for builder in self.builders.values()]

    def _builder_for(self, sample: Sample) -> ReportBuilder:
        stream, settings = sample.header.stream, self.settings
        if stream not in self.builders:
            bundle, folder = bundle_for(self.drive, settings, sample), settings.bundle_of(stream.camera)
            builder = ReportBuilder(self.name, bundle, folder, self.options.illustrated, settings.source.start_s)
            builder.read_from(self.drive, self.name, stream, settings.source.camera, settings.camera.fps)
            self.builders[stream] = builder
            if self.options.clips:
                self.clips[stream] = ClipWriter(self.options.clips, self.clip_name, stream)
        return self.builders[stream]

    def _judged(self) -> Iterator[tuple[Sample, list[MonitorVerdict]]]:
        if self.as_run:
            return self.as_run.judged()
        return ((sample, self.runner.verdicts(sample)) for sample in self.drive.samples())

    def verdicts(self) -> Iterator[MonitorVerdict]:
        """Yields every monitor's verdicts, and fills in the reports as they go by."""
        start_s, heard = self.settings.source.start_s, set()
        try:
            for sample, verdicts in self._judged():
                builder, stream = self._builder_for(sample), sample.header.stream
                heard |= {verdict.monitor for verdict in verdicts}
                for verdict in verdicts:
                    builder.note(sample, verdict)
                shown = verdicts if sample.header.time >= builder.start_s else []
                if self.clips:
                    self.clips[stream].note(sample, shown)
                yield from shown
        finally:
            for stream, clips in self.clips.items():
                clips.close()
                self.builders[stream].report.clips = clips.written
        if not any(report.frames for report in self.reports):
            raise UserError(f"{self.name} ends before {start_s:g} s")
        read = self.as_run or self.drive
        silent = [spec for spec in (each.spec for each in self.runner.nodes) if spec.monitor not in heard]
        for stream, builder in self.builders.items():
            builder.report.stream = stream if len(self.builders) > 1 else None
            others = self.builders.keys() - {stream}
            builder.report.notes = [
                *(note for note in read.notes if read.noted_streams.get(note) not in others),
                *builder.unfinished_starts(),
                *(f"the {spec.monitor} monitor gave no verdict" for spec in silent if spec.judges(stream.camera)),
            ]


def reports_on(path: Path, name: str, settings: Settings, options: ReplayOptions, number: int = 0) -> list[DriveReport]:
    """Replays one drive to its end, and returns a report for each of its streams."""
    replay = Replay(path, name, settings, options, number)
    for _ in replay.verdicts():
        pass
    return replay.reports


def time_before_alarm(number: int, path: Path, settings: Settings, as_run: bool) -> float:
    """Returns the time shortly before a drive's scene alarm of this number, counted from 1."""
    episodes, count = EpisodeTracker(), 0
    for verdict in Replay(path, str(path), settings, ReplayOptions(as_run, [SCENE_MONITOR])).verdicts():
        count += episodes.new_alarm(verdict) is not None
        if count == number:
            return max(0.0, verdict.time - LEAD_S)
    raise UserError(f"{path} has {count} scene alarms, so there is no alarm {number}")


@dataclass
class Replayed:
    """The outcome of replaying some drives."""

    reports: list[DriveReport]
    unreadable: dict[str, str] = field(default_factory=dict)
    """The other drives by name, each with why it could not be judged."""
    passed_over: list[str] = field(default_factory=list)
    """Notes on footage in the given folders that belongs to no drive."""
    remarks: list[str] = field(default_factory=list)
    """On the drives that the choice of a camera left out, or did not apply to."""

    @property
    def failures(self) -> list[str]:
        return list(self.unreadable.values())

    @property
    def ranked(self) -> list[RankedDrive]:
        """All drives, worst first."""
        return worst_first([RankedDrive(report) for report in self.reports], self.unreadable)

    @property
    def all_clear(self) -> bool:
        """Whether everything given was judged, and was clear."""
        return not (self.failures or self.passed_over or any(report.why_not_clear() for report in self.reports))

    def write(self, page: Path | None, alarms: Path | None) -> None:
        """Logs the remarks and notes, and writes the files unless the only drive could not be read."""
        remarked: dict[str, list[str]] = defaultdict(list)
        for report in self.reports:
            for remark in report.remarks:
                remarked[remark].append(report.title)
        for remark, (first, *others) in remarked.items():
            log.warning("%s%s: %s", first, f", and {len(others)} more alike" if others else "", remark)
        general = [*self.passed_over, *self.remarks]
        for note in (*general, *(f"{each.title}: {note}" for each in self.reports for note in each.notes)):
            log.warning("%s", note)
        if not self.reports and len(self.unreadable) < 2:
            return
        if alarms:
            write_alarms(alarms, self.ranked)
        if page:
            from drivewatch_evaluation.reports.page import write_page

            write_page(page, self.ranked, general)


def check_outputs(
    drives: list[Path], settings: Settings, page: Path | None, alarms: Path | None, replace: bool
) -> None:
    """Raises unless a report and an export may be written there, when these drives are read."""
    inputs = [file for path in drive_paths(drives) for file in files_read_for(path)]
    for folder in {settings.bundle_path, *map(settings.bundle_of, settings.cameras)}:
        inputs += bundle_files(folder)
    check_output(page, replace, (".html",), inputs)
    check_output(alarms, replace, (".json", ".csv"), inputs)


def clip_options(
    drives: list[Path], clips: PathLike | None, frames: PathLike | None, around_s: float | None
) -> ClipOptions | None:
    """Returns the checked options for the footage round alarms, or None if none is asked for."""
    if not (clips or frames):
        if around_s is not None:
            raise UserError("--around goes with --clips or --frames")
        return None
    videos, images = (Path(folder).absolute() if folder else None for folder in (clips, frames))
    options = ClipOptions(videos, images, LEAD_S if around_s is None else around_s)
    options.check(drives)
    return options


def replay_drives(
    drives: Iterable[PathLike],
    settings: Settings | None = None,
    *,
    as_run: bool = False,
    camera: str = "",
    fps: float | None = None,
    monitors: Collection[str] | None = None,
    report: PathLike | None = None,
    alarms: PathLike | None = None,
    clips: PathLike | None = None,
    frames: PathLike | None = None,
    around: float | None = None,
    replace: bool = False,
    cluster: str | None = None,
    track: ProgressBar = no_progress,
) -> Replayed:
    """Judges every frame of some drives, on all cores. A drive that cannot be read does not stop the rest."""
    given, settings = as_paths(drives), given_settings(settings)
    settings.source.camera, settings.camera.fps = (
        camera or settings.source.camera,
        check_fps(settings.camera.fps if fps is None else fps),
    )
    page, export = Path(report) if report else None, Path(alarms) if alarms else None
    if not given:
        raise UserError("name some drives")
    check_outputs(given, settings, page, export, replace)
    (paths, remarks), notes = choose_drives(given, settings.source.camera), passed_over(given)
    clipping = clip_options(given, clips, frames, around)
    several = len(paths) > 1
    if several and not settings.cameras:
        load_bundle(settings.bundle_path)  # or its fault would be laid on each drive
    options = ReplayOptions(as_run, monitors, page is not None, clipping, secrets.token_hex() if several else "")
    jobs = [
        partial(
            reports_on, path.absolute() if cluster else path, str(path), settings, options, number if several else 0
        )
        for number, path in enumerate(paths, 1)
    ]
    with workers_at(cluster, track) as workers:
        results = workers.attempt(jobs, "Replaying drives")
    replayed = Replayed([], passed_over=notes, remarks=remarks)
    for path, result in zip(paths, results, strict=True):
        if isinstance(result, UserError):
            replayed.unreadable[str(path)] = result.naming(str(path))
        else:
            replayed.reports += result
    replayed.write(page, export)
    return replayed
