"""The `replay` command."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from drivewatch.around_alarms import MOST_AROUND_S
from drivewatch.errors import UserError
from drivewatch.topics import OBJECT_MONITOR, SCENE_MONITOR
from drivewatch_services.commands.options import (
    ALARM_STATUS,
    BundleFolder,
    Camera,
    Cluster,
    Config,
    Fps,
    Replace,
    Report,
    bundle_override,
)

log = logging.getLogger(__name__)
app = typer.Typer()


@app.command()
def replay(
    drives: Annotated[
        list[Path], Argument(help="Recordings, videos, bags, image folders or logs, or folders of them.")
    ],
    bundle: BundleFolder = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Print each frame's verdict as a line of JSON.")] = False,
    objects: Annotated[bool, Option("--objects", help="With --jsonl: the object checker's verdicts instead.")] = False,
    live: Annotated[bool, Option("--live", help="Play it in real time on the bus, with the dashboard.")] = False,
    as_run: Annotated[bool, Option("--as-run", help="Judge just the frames that the live monitor judged.")] = False,
    start: Annotated[float | None, Option("--from", min=0, help="Start at this time, in seconds.")] = None,
    from_alarm: Annotated[int | None, Option(min=1, help="Start 2 s before this scene alarm, from 1.")] = None,
    report: Report = None,
    alarms: Annotated[Path | None, Option(help="Write the alarms to this .json or .csv file.")] = None,
    clips: Annotated[Path | None, Option(help="Write a video round each alarm to this new folder.")] = None,
    frames: Annotated[Path | None, Option(help="Write the frames round each alarm to this new folder.")] = None,
    around: Annotated[
        float | None,
        Option(
            min=0, max=MOST_AROUND_S, help="Seconds before and after an alarm, in --clips and --frames. [default: 2]"
        ),
    ] = None,
    fail_on_alarm: Annotated[
        bool, Option("--fail-on-alarm", help="Status 3 unless everything was judged, and was clear.")
    ] = False,
    replace: Replace = False,
    cluster: Cluster = None,
    camera: Camera = "",
    fps: Fps = 20,
    config: Config = None,
) -> None:
    """Judge drives, frame by frame."""
    from drivewatch.drives import open_drive
    from drivewatch.drives.paths import passed_over
    from drivewatch.drives.rigs import choose_drives
    from drivewatch.settings import load_settings
    from drivewatch_evaluation import replay as replaying
    from drivewatch_evaluation.reports.drive_report import describe_episode
    from drivewatch_evaluation.reports.triage import describe_ranking
    from drivewatch_pipeline.lockstep import monitor_specs
    from drivewatch_pipeline.outputs import refuse_input
    from drivewatch_pipeline.sources import bundle_for, settings_for

    (first, *others), remarks = choose_drives(drives, camera)
    if live and (jsonl or as_run or report or alarms or clips or frames or fail_on_alarm):
        raise UserError(
            "--live goes with neither --jsonl, --as-run, --report, --alarms, --clips, --frames nor --fail-on-alarm"
        )
    if (others or cluster) and (live or jsonl or from_alarm):
        raise UserError("--live, --jsonl and --from-alarm take one drive, on this machine")
    if from_alarm and start is not None:
        raise UserError("give either --from or --from-alarm")
    source = {"kind": "replay", "drive": first, "start_s": start, "camera": camera or None}
    settings = load_settings(config, source=source, camera={"fps": fps}, **bundle_override(bundle, camera))
    if camera:
        settings = settings.for_one_camera(camera)
    for output in filter(None, (report, alarms)):
        refuse_input(output, [config])
    replaying.check_outputs(drives, settings, report, alarms, replace)
    if objects and not (jsonl and monitor_specs(settings, [OBJECT_MONITOR]) and not as_run):
        raise UserError("--objects needs --jsonl and a bundle with an object detector, and goes without --as-run")
    clipping = replaying.clip_options(drives, clips, frames, around)
    if from_alarm:
        settings.source.start_s = replaying.time_before_alarm(from_alarm, first, settings, as_run)
    if live:
        from drivewatch_services.live.launcher import launch

        drive = open_drive(first, fps, settings.source.camera)
        bundle_for(drive, settings)
        for remark in (*remarks, *(f"{first}: {each}" for each in drive.remarks)):
            log.warning("%s", remark)
        launch(settings_for(drive, settings))
        return
    # A monitor runs unless nothing would come of its verdicts.
    printed = OBJECT_MONITOR if objects else SCENE_MONITOR
    needs_all = fail_on_alarm or report or alarms or clipping or not jsonl
    monitors = None if needs_all else {SCENE_MONITOR, printed}
    if jsonl:
        options = replaying.ReplayOptions(as_run, monitors, report is not None, clipping)
        played = replaying.Replay(first, str(first), settings, options)
        for verdict in played.verdicts():
            if verdict.monitor == printed:
                print(verdict.model_dump_json())
        replayed = replaying.Replayed(played.reports, passed_over=passed_over(drives), remarks=remarks)
        replayed.write(report, alarms)
    else:
        from drivewatch_services.terminal import track

        replayed = replaying.replay_drives(
            drives,
            settings,
            as_run=as_run,
            monitors=monitors,
            report=report,
            alarms=alarms,
            clips=clips,
            frames=frames,
            around=around,
            replace=replace,
            cluster=cluster,
            track=track,
        )
        for each in replayed.reports:
            heading = [each.title] if others or each.stream else []
            print(*heading, *map(describe_episode, each.episodes), each.totals(), sep="\n")
        if others:
            print(describe_ranking(replayed.ranked))
    if clipping:
        log.info("Clips written: %d.", sum(each.clips for each in replayed.reports))
    if replayed.failures:
        raise UserError("\n".join(replayed.failures))
    if fail_on_alarm and not replayed.all_clear:
        for each in replayed.reports:
            if reason := each.why_not_clear():
                log.warning("%s is not all clear: %s", each.title, reason)
        raise typer.Exit(ALARM_STATUS)
