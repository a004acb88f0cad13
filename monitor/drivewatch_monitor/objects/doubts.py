"""One picture's boxes, each with its conformal doubt, and its suspected misses. Runs in ONNX Runtime."""

import io

import numpy as np

from drivewatch.errors import UserError
from drivewatch.images import Image, size_of
from drivewatch.inference import open_session
from drivewatch.messages import CheckedBox, MissedBox
from drivewatch.object_bundle import SCORE_ARRAYS, TASKS, Detector, ObjectBundle, Task
from drivewatch_monitor.conformal import p_value
from drivewatch_monitor.objects.boxes import Array, suppress
from drivewatch_monitor.objects.look import FINAL_NMS, Look, scaled
from drivewatch_monitor.objects.scores import SCORES, check_fitted, fitted_part
from drivewatch_monitor.objects.signals import undetected

EDGES = ("left", "top", "right", "bottom")


class OnnxDetector:
    def __init__(self, detector: Detector, model: bytes) -> None:
        self.detector, self.session = detector, open_session(model)
        self.outputs = [output.name for output in self.session.get_outputs()]

    def look(self, picture: Image) -> Look:
        picture, scale = scaled(picture, self.detector)
        values = self.session.run(None, {"picture": picture[None]})
        return Look(self.detector, size_of(picture), scale, dict(zip(self.outputs, values, strict=True)))


def read_arrays(objects: ObjectBundle) -> dict[str, Array]:
    return dict(np.load(io.BytesIO(objects.files[SCORE_ARRAYS])))


class Doubter:
    def __init__(self, objects: ObjectBundle, score: str) -> None:
        check_fitted(score, objects.manifest)
        self.score, self.rate = SCORES[score], objects.manifest.wrongly_flagged
        if self.score.perturbs:
            raise UserError(f"the score '{score}' needs gradients, so only `drivewatch objects evaluate` can give it")
        arrays = read_arrays(objects)
        self.fitted = {task: fitted_part(arrays, task, score) for task in TASKS}
        self.names = list(objects.manifest.detector.classes)

    def p_values(self, look: Look, task: Task) -> Array:
        novelty = self.score(look, task, self.fitted[task])
        if not np.isfinite(novelty).all():
            raise ValueError("the detector's outputs are not finite")
        return p_value(self.fitted[task]["calibration"], novelty)

    def boxes(self, look: Look) -> list[CheckedBox]:
        return [
            CheckedBox.model_validate(
                self._fields(look, "boxes", index, p)
                | {"confidence": look.confidence[index], "flagged": p <= self.rate}
            )
            for index, p in zip(look.detections, self.p_values(look, "fp").tolist(), strict=True)
        ]

    def misses(self, look: Look) -> list[MissedBox]:
        p = self.p_values(look, "fn")
        suspect = (p <= self.rate) & undetected(look) & (look.classes[look.subjects("fn")] >= 0)
        indices, p = look.subjects("fn")[suspect], p[suspect]
        kept = suppress(look["proposals"][indices], 1 - p + look.confidence[indices], 0 * indices, FINAL_NMS)
        return [
            MissedBox.model_validate(self._fields(look, "proposals", indices[n], float(p[n])) | {"cause": "proposal"})
            for n in kept
        ]

    def _fields(self, look: Look, part: str, index: int, p: float) -> dict[str, object]:
        edges = (look[part][index] / np.tile(look.scale, 2)).round(1).tolist()
        return {"label": self.names[look.classes[index]], "doubt": 1 - p, **dict(zip(EDGES, edges, strict=True))}
