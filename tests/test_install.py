"""The wheel, built from just the files that the Dockerfile copies, and run from outside the checkout."""

import re
import shutil
import subprocess
import sys
import zipfile

from support import ROOT


def test_the_wheel_holds_everything_and_runs_the_demo_from_elsewhere(tmp_path, config):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for line in re.findall(r"^COPY (.+) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE):
        for name in line.split():
            assert f"!{name}\n" in (ROOT / ".dockerignore").read_text()
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
        packed = {name.rpartition("/")[2] for name in wheel.namelist()}
    folders = ("configs", "controller", "drivewatch", "evaluation", "monitor", "pipeline", "services", "sim_bridge")
    wanted = {file.name for name in folders for file in (ROOT / name).rglob("*.*") if file.suffix != ".pyc"}
    assert wanted | {file.name for file in (ROOT / "guard").glob("*.py")} <= packed

    (tmp_path / "monitor.py").write_text("raise SystemExit('a file of the user, which must shadow nothing')")
    command = [sys.executable, "-m", "drivewatch_services", "demo", "--seconds", "1", "--config", config]
    done = subprocess.run(command, cwd=tmp_path, env={"PYTHONPATH": site}, capture_output=True, text=True, check=True)
    assert "scene clear" in done.stdout


def test_the_shipped_bundle_is_small(defaults):
    assert sum(file.stat().st_size for file in defaults.bundle_path.rglob("*")) < 20e6


def test_a_missing_extra_is_answered_with_the_line_that_installs_it(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from drivewatch_services.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "fit", "a.mp4", "--out", "b"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1 and f"-m pip install -e '{ROOT}[train]'" in done.stderr
