"""Checking that the policy lists only reasons that a monitor can give, so that a mistyped stop is not lost."""

from drivewatch.errors import UserError
from drivewatch.manifest import FROZEN, STEERING_REASONS, UNKNOWN
from drivewatch.settings import ANY_OTHER_REASON, Settings
from drivewatch.topics import SCENE_MONITOR, STEERING_MONITOR


def check_reasons(settings: Settings) -> None:
    """Raises UserError for a reason in the policy that its monitor never gives."""
    policy = settings.supervisor.policy
    known: dict[str, set[str]] = {SCENE_MONITOR: {FROZEN, UNKNOWN}, STEERING_MONITOR: set(STEERING_REASONS)}
    if policy[SCENE_MONITOR].keys() - known[SCENE_MONITOR] - {ANY_OTHER_REASON}:
        from drivewatch.bundle import load_bundle  # it loads ONNX Runtime, which a supervisor has no other use for

        folders = {settings.bundle_of(camera) for camera in settings.camera_names}
        if not all(folder.exists() for folder in folders):  # a run that only records
            return
        known[SCENE_MONITOR].update(*(load_bundle(folder).manifest.scene.factors for folder in folders))
    for monitor, reasons in known.items():
        if unknown := sorted(policy.get(monitor, {}).keys() - reasons - {ANY_OTHER_REASON}):
            raise UserError(
                f"unknown key 'supervisor.policy.{monitor}.{unknown[0]}'; its reasons are {', '.join(sorted(reasons))}"
            )
