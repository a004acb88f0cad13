"""The pictures on a report's cards."""

from collections import deque
from functools import cached_property

from drivewatch.bundle import NOMINAL_SHEET, Bundle
from drivewatch.drives import Sample
from drivewatch.images import decode, encode
from drivewatch.manifest import FROZEN
from drivewatch.messages import Frame, MonitorVerdict, ObjectVerdict, Verdict
from drivewatch.nominal_sheet import NominalSheet
from drivewatch_evaluation.reports.drive_report import Pictures
from drivewatch_evaluation.reports.overlays import (
    FIRST_CAPTION,
    FOUND_BGR,
    GRID_CAPTION,
    INTO_ALARM_S,
    JPEG_QUALITY,
    LATER_CAPTION,
    at_width,
    outline,
    outline_suspects,
    shade_unfamiliar,
)
from drivewatch_monitor.objects.boxes import as_array, iou

IMAGE_WIDTH = 320
REMEMBERED_PASSES = 50
VANISHED_CAPTION = "before it vanished"


class Illustrator:
    """Makes the pictures of one stream's alarms and labelled shifts."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.passes: deque[tuple[Frame, ObjectVerdict]] = deque(maxlen=REMEMBERED_PASSES)

    @cached_property
    def nominal(self) -> NominalSheet | None:
        sheet = self.bundle.files.get(NOMINAL_SHEET)
        return NominalSheet(sheet, self.bundle.manifest.camera) if sheet else None

    def remember(self, sample: Sample, verdict: MonitorVerdict) -> None:
        """Keeps the object detector's latest passes, in which an object that vanishes was last seen."""
        if isinstance(verdict, ObjectVerdict) and verdict.boxes:
            self.passes.append((sample.frame, verdict))

    def add_to(self, pictures: Pictures, start_s: float, sample: Sample, verdict: MonitorVerdict) -> None:
        """Adds a frame to the pictures of what began at `start_s`, if it is the first or is a second later."""
        caption = LATER_CAPTION if verdict.time - start_s >= INTO_ALARM_S else FIRST_CAPTION
        if caption in pictures or verdict.state == "unavailable":
            return
        image = decode(sample.frame.jpeg)
        if not pictures and isinstance(verdict, Verdict) and self.nominal:
            pictures["nearest nominal frame"] = encode(self.nominal.nearest(image), JPEG_QUALITY)
        if not pictures and isinstance(verdict, ObjectVerdict) and (before := self._before_it_vanished(verdict)):
            pictures[VANISHED_CAPTION] = before
        image = at_width(outline_suspects(image, verdict), IMAGE_WIDTH)
        pictures[caption] = encode(image, JPEG_QUALITY)
        if isinstance(verdict, Verdict) and verdict.grid and verdict.reasons != [FROZEN]:
            pictures.pop(GRID_CAPTION, None)
            pictures[GRID_CAPTION] = encode(shade_unfamiliar(image, verdict.grid), JPEG_QUALITY)

    def _before_it_vanished(self, verdict: ObjectVerdict) -> bytes | None:
        """Returns the latest frame in which the detector had a box where it now misses one, with that box drawn."""
        missed = as_array(verdict.misses)
        for frame, earlier in reversed(self.passes):
            overlaps = iou(as_array(earlier.boxes), missed).max(1, initial=0)
            still_there = iou(as_array(earlier.boxes), as_array(verdict.boxes)).max(1, initial=0) > overlaps
            lost = [box for box, gone in zip(earlier.boxes, (overlaps > 0.1) & ~still_there, strict=True) if gone]
            if lost and frame.run_id == verdict.run_id:
                return encode(at_width(outline(decode(frame.jpeg), lost, FOUND_BGR), IMAGE_WIDTH), JPEG_QUALITY)
        return None
