"""The dashboard's list of alarms and outages. Only a `clear` ends an alarm, or the end of its run."""

import math
from collections.abc import Mapping
from typing import Any

from drivewatch.alarm_publisher import NO_FRAMES
from drivewatch.messages import Alarm, Frame, Message, MonitorVerdict, Stream
from drivewatch.monitoring import QUIET_S
from drivewatch_services.dashboard.entries import Entry, EntryFolder
from drivewatch_services.dashboard.stream_view import StreamView

KEPT_OF_A_KIND = 50
SILENT_S, SAVE_EVERY_S = 1.4, 1.0
LATEST_NOTICE_S = 2.5
SAME_OUTAGE_S = 3.0
"""Outages of one cause with less time between them are one entry, or a slow simulator would fill the list."""
DASHBOARD_DOWN, SILENT = "the dashboard was not running", "silent, or starting again"


class AlarmList:
    """Follows each monitor's alarm for each vehicle. Its clock, `now`, is Unix time."""

    def __init__(self, folder: EntryFolder, views: Mapping[Stream, StreamView], now: float) -> None:
        self.folder, self.views, self.entries = folder, views, folder.load()
        self.heard: dict[tuple[str, str], tuple[Alarm, float]] = {}
        """By vehicle and monitor, the latest alarm message since that monitor first judged, with its time."""
        self.judged: dict[tuple[str, str], tuple[float, float]] = {}
        """Likewise, the simulation time and the clock time of the latest verdict that was `clear` or `alarm`."""
        self.senders: dict[tuple[str, str], str] = {}
        self.latest_frames: dict[str, Frame] = {}
        self.frame_at = self.frames_since = -math.inf
        self.down_since, self.saved_at = folder.last_alive_at, now
        self.restored = {entry.number for entry in self._open("alarm")}
        for entry in self._open("alarm"):
            entry.unwatched = True
        for entry in self._open("outage"):
            self._end(entry, self.down_since or now)

    def _open(self, kind: str, vehicle: str | None = None) -> list[Entry]:
        found = (entry for entry in self.entries if entry.kind == kind and entry.ended_at is None)
        return [entry for entry in found if vehicle in (None, entry.vehicle)]

    def _open_alarm(self, message: Alarm | MonitorVerdict) -> Entry | None:
        alarms = self._open("alarm", message.vehicle)
        return next((each for each in alarms if (each.monitor, each.run_id) == (message.monitor, message.run_id)), None)

    def _begin(self, about: Message, now: float, **fields: Any) -> Entry:
        number = self.entries[-1].number + 1 if self.entries else 1
        origin = {"vehicle": about.vehicle, "run_id": about.run_id, "start_s": about.time, "end_s": about.time}
        self.entries.append(entry := Entry(number=number, began_at=now, **origin | fields))
        for old in [each for each in self.entries if each.kind == entry.kind][:-KEPT_OF_A_KIND]:
            if old.ended_at is not None:
                self.entries.remove(old)
                self.folder.remove(old)
        return entry

    def _end(self, entry: Entry, now: float) -> None:
        entry.ended_at = now
        self.folder.save(entry)

    def note(self, message: Message, now: float) -> None:
        if isinstance(message, Frame):
            self._note_frame(message, now)
        elif isinstance(message, Alarm) and message.frame >= 0:
            self._note_alarm(message, now)
        elif isinstance(message, MonitorVerdict) and message.state in ("alarm", "clear"):
            key, frame = (message.vehicle, message.monitor), self.latest_frames.get(message.vehicle)
            if frame and self.senders.get(key, message.sender) != message.sender:  # a restart, however quick
                self._keep_outage_open(frame, SILENT, [message.monitor], now)
            self.judged[key], self.senders[key] = (message.time, now), message.sender
            self._note_verdict(message)

    def _note_verdict(self, verdict: MonitorVerdict) -> None:
        entry = self._open_alarm(verdict)
        if verdict.alarm and entry and entry.number not in self.restored:
            entry.end_s, entry.last_frame, entry.unwatched = verdict.time, verdict.frame, False
            if verdict.camera == entry.camera and (view := self.views.get(verdict.stream)):
                view.add_evidence(entry, verdict)

    def _note_frame(self, frame: Frame, now: float) -> None:
        if now - self.frame_at > QUIET_S:
            self.frames_since = now
        self.latest_frames[frame.vehicle], self.frame_at = frame, now
        for entry in self._open("alarm", frame.vehicle):
            # Each camera of a vehicle may have runs of its own.
            if entry.camera == frame.camera and entry.run_id != frame.run_id:
                entry.unwatched = True
                self._end(entry, now)
        if self.down_since and any(entry.run_id == frame.run_id for entry in self.entries):
            start_s = max(
                self.folder.last_time_s, *(each.start_s for each in self.entries if each.run_id == frame.run_id)
            )
            self._end(
                self._begin(
                    frame, self.down_since, kind="outage", reasons=[DASHBOARD_DOWN], start_s=min(start_s, frame.time)
                ),
                now,
            )
        self.down_since = None

    def _note_alarm(self, alarm: Alarm, now: float) -> None:
        key, entry = (alarm.vehicle, alarm.monitor), self._open_alarm(alarm)
        if alarm.state != "starting" or key in self.heard:
            self.heard[key] = alarm, now
        if entry and alarm.state == "clear":
            entry.end_s = entry.end_s if entry.unwatched else alarm.time
            self._end(entry, now)
        elif entry and not alarm.alarm:
            entry.unwatched = True
        elif alarm.alarm:
            start_s = self._true_start(alarm)
            if (
                entry
                and entry.number in self.restored
                and alarm.since_frame > entry.last_frame
                and start_s > entry.end_s
            ):
                self._end(entry, now)  # it ended, and another began, while the dashboard was down
                entry = None
            if is_new := entry is None:
                fields = {"monitor": alarm.monitor, "camera": alarm.camera, "start_s": start_s}
                entry = self._begin(alarm, now, kind="alarm", reasons=[], **fields)
            assert entry
            self.restored.discard(entry.number)
            entry.end_s, entry.last_frame, entry.unwatched = max(entry.end_s, alarm.time), alarm.frame, False
            entry.reasons += [reason for reason in alarm.reasons if reason not in entry.reasons]
            if is_new and (view := self.views.get(alarm.stream)):
                view.add_evidence(entry, alarm)
                self.folder.save(entry)

    def _true_start(self, alarm: Alarm) -> float:
        """Returns when an alarm began, which the bridge remembers. The dashboard may have joined it late."""
        view = self.views.get(alarm.stream)
        frame = view.newest_frame if view else None
        standing = frame.standing_alarms if frame and frame.run_id == alarm.run_id else []
        return min([alarm.time, *(each.since_s for each in standing if each.monitor == alarm.monitor)])

    def step(self, now: float) -> None:
        """Begins and ends outages, and now and then saves what is open."""
        for vehicle, frame in self.latest_frames.items():
            causes: dict[str, list[str]] = {}
            for (of_vehicle, monitor), (alarm, when) in self.heard.items():
                if of_vehicle == vehicle and (cause := self._why_not_judging(alarm, when, now)):
                    causes.setdefault(cause, []).append(monitor)
                    if entry := self._open_alarm(alarm):
                        entry.unwatched = True
            self._note_outages(frame, causes, now)
        if now - self.saved_at >= SAVE_EVERY_S:
            self.saved_at = now
            self.folder.mark_alive(max((frame.time for frame in self.latest_frames.values()), default=0.0))
            for entry in (*self._open("alarm"), *self._open("outage")):
                self.folder.save(entry)

    def _note_outages(self, frame: Frame, causes: dict[str, list[str]], now: float) -> None:
        """Keeps an outage open for each cause. `causes` has the monitors that do not judge because of it."""
        for entry in self._open("outage", frame.vehicle):
            if entry.reasons[0] not in causes:
                self._end(entry, now)
        for cause, monitors in causes.items():
            self._keep_outage_open(frame, cause, monitors, now)

    def _keep_outage_open(self, frame: Frame, cause: str, monitors: list[str], now: float) -> None:
        alike = (each for each in reversed(self.entries) if each.kind == "outage" and each.vehicle == frame.vehicle)
        known = next((each for each in alike if each.reasons == [cause]), None)
        if known and known.ended_at and now - known.ended_at < SAME_OUTAGE_S and known.run_id == frame.run_id:
            known.ended_at, known.times = None, known.times + 1
        if known is None or known.ended_at is not None:
            # It began at the last verdict, a while before the silence was noticed.
            start_s, began_at = max(self.judged.get((frame.vehicle, name), (frame.time, now)) for name in monitors)
            if began_at < now - LATEST_NOTICE_S:
                start_s, began_at = frame.time, now
            known = self._begin(frame, began_at, kind="outage", reasons=[cause], start_s=start_s)
        known.monitors = sorted({*known.monitors, *monitors})

    def listed(self, now: float) -> list[dict[str, Any]]:
        """Returns the entries without their evidence, the newest first, each with how long it has lasted."""
        return [
            entry.model_dump(exclude={"evidence"}) | {"lasted_s": (entry.ended_at or now) - entry.began_at}
            for entry in reversed(self.entries)
        ]

    def _why_not_judging(self, alarm: Alarm, heard_at: float, now: float) -> str:
        # A monitor that was stalled takes that for a lack of frames, for a moment.
        was_stalled = (
            alarm.problem == NO_FRAMES and now - self.frame_at < QUIET_S / 2 and self.frames_since < heard_at - QUIET_S
        )
        _, judged_at = self.judged.get((alarm.vehicle, alarm.monitor), (0.0, heard_at))
        if now - max(heard_at, judged_at) > SILENT_S or alarm.state == "starting" or was_stalled:
            return SILENT
        return (alarm.problem or "unavailable") if alarm.state == "unavailable" else ""
