"""One image's boxes, each with its conformal doubt, and its suspected misses. Runs in ONNX Runtime."""

import numpy as np

from drivewatch.arrays import Array, arrays_from_bytes
from drivewatch.errors import UserError
from drivewatch.messages import CheckedBox, MissedBox
from drivewatch.object_bundle import SCORE_ARRAYS, TASKS, ObjectBundle, Task
from drivewatch_monitor.objects.boxes import named_edges, suppress
from drivewatch_monitor.objects.detector_output import FINAL_NMS, DetectorOutput
from drivewatch_monitor.objects.scores import SCORES, check_fitted, fitted_part
from drivewatch_monitor.objects.signals import undetected
from drivewatch_monitor.stats.conformal import p_value


class BoxScorer:
    """Turns a detector's output into checked boxes and suspected misses, by one novelty score."""

    def __init__(self, objects: ObjectBundle, score: str) -> None:
        check_fitted(score, objects.manifest)
        self.score, self.rate = SCORES[score], objects.manifest.wrongly_flagged
        if self.score.perturbs:
            raise UserError(f"the score '{score}' needs gradients, so only `drivewatch objects evaluate` can give it")
        arrays = arrays_from_bytes(objects.files[SCORE_ARRAYS])
        self.fitted = {task: fitted_part(arrays, task, score) for task in TASKS}
        self.names = list(objects.manifest.detector.classes)

    def p_values(self, output: DetectorOutput, task: Task) -> Array:
        """Returns the conformal p-value of each proposal that the task judges."""
        novelty = self.score(output, task, self.fitted[task])
        if not np.isfinite(novelty).all():
            raise ValueError("the detector's outputs are not finite")
        return p_value(self.fitted[task]["calibration"], novelty)

    def boxes(self, output: DetectorOutput) -> list[CheckedBox]:
        """Returns the detections, each flagged if it is likely to be false."""
        return [
            CheckedBox.model_validate(
                self._fields(output, "boxes", index, p)
                | {"confidence": output.confidence[index], "flagged": p <= self.rate}
            )
            for index, p in zip(output.detections, self.p_values(output, "fp").tolist(), strict=True)
        ]

    def misses(self, output: DetectorOutput) -> list[MissedBox]:
        """Returns the discarded proposals that are likely to be objects, after NMS."""
        p = self.p_values(output, "fn")
        suspect = (p <= self.rate) & undetected(output) & (output.classes[output.subjects("fn")] >= 0)
        indices, p = output.subjects("fn")[suspect], p[suspect]
        one_class = np.zeros_like(indices)
        kept = suppress(output["proposals"][indices], 1 - p + output.confidence[indices], one_class, FINAL_NMS)
        return [
            MissedBox.model_validate(self._fields(output, "proposals", indices[n], float(p[n])) | {"cause": "proposal"})
            for n in kept
        ]

    def _fields(self, output: DetectorOutput, part: str, index: int, p: float) -> dict[str, object]:
        edges = named_edges(output[part][index] / np.tile(output.scale, 2))
        return {"label": self.names[output.classes[index]], "doubt": 1 - p, **edges}
