import json

import pytest

from drivewatch.bundle import Bundle, load_bundle, save_bundle
from drivewatch.errors import UserError


@pytest.fixture
def saved(shipped, tmp_path):
    save_bundle(shipped, tmp_path / "bundle")
    return tmp_path / "bundle"


def test_a_bundle_reads_back_as_it_was_saved(shipped, saved):
    assert load_bundle(saved) == shipped
    assert [path.name for path in saved.parent.iterdir()] == ["bundle"]


def test_models_carry_no_paths_of_the_machine_that_fitted_them(shipped):
    assert not any(b"site-packages" in data or b'.py"' in data for data in shipped.files.values())


@pytest.mark.parametrize(
    "name", ["manifest.json", "scene.onnx", "scene-trunk.onnx", "scene-calibration.npz", "controller.onnx"]
)
def test_a_truncated_or_missing_file_is_named(saved, name):
    (saved / name).write_bytes((saved / name).read_bytes()[:100])
    with pytest.raises(UserError, match=f"{name} is damaged"):
        load_bundle(saved)
    (saved / name).unlink()
    with pytest.raises(UserError, match=name):
        load_bundle(saved)


def test_a_changed_threshold_is_damage_unless_the_checksum_went_with_it(shipped, saved):
    path = saved / "manifest.json"
    fields = json.loads(path.read_text())
    path.write_text(json.dumps(fields, indent=4), encoding="utf-8-sig", newline="\r\n")
    assert load_bundle(saved) == shipped
    fields["scene"]["channels"]["rain"]["threshold"] = 99.0
    path.write_text(json.dumps(fields))
    with pytest.raises(UserError, match=r"manifest\.json is damaged"):
        load_bundle(saved)
    del fields["checksum"]
    path.write_text(json.dumps(fields))
    assert load_bundle(saved).manifest.scene.channels["rain"].threshold == 99


def test_a_newer_format_is_refused(saved):
    (saved / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="newer drivewatch"):
        load_bundle(saved)


def test_nothing_of_the_users_is_overwritten(shipped, saved):
    with pytest.raises(UserError, match="--replace"):
        save_bundle(shipped, saved)
    save_bundle(shipped, saved, replace=True)
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match=r"would delete notes\.txt"):
        save_bundle(shipped, saved, replace=True)
    with pytest.raises(UserError, match="not a bundle"):
        save_bundle(shipped, saved.parent, replace=True)
    assert (saved / "notes.txt").read_text() == "mine"


def test_a_save_that_fails_leaves_the_old_bundle_whole(shipped, saved):
    with pytest.raises(OSError):
        save_bundle(Bundle(shipped.manifest, {"scene.onnx": b"new", "no/such/folder": b""}), saved, replace=True)
    assert load_bundle(saved) == shipped
    assert [path.name for path in saved.parent.iterdir()] == ["bundle"]
