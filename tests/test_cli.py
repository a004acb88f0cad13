import subprocess
import sys
import tomllib

import pytest

from support import COMMAND, ROOT, cli, shades, write_video


def test_mistakes_get_a_message_and_nothing_on_standard_output(tmp_path, defaults):
    write_video(tmp_path / "square.mp4", shades(5, (64, 64)))
    (tmp_path / "text.mp4").write_text("not a video")
    (tmp_path / "text.mcap").write_text("not a recording")
    (tmp_path / "empty").mkdir()
    bundle = ("--bundle", defaults.bundle_path, "--jsonl")
    for arguments, cause in [
        (("replay", "nothing.mp4", *bundle), "nothing.mp4 does not exist"),
        (("replay", "text.mp4", *bundle), "not a video"),
        (("replay", "text.mcap", *bundle), "not a readable MCAP"),
        (("replay", "empty", *bundle), "holds no images"),
        (("replay", "square.mp4", *bundle), "64x64, another shape than the bundle's 640x360"),
        (("replay", "square.mp4"), "knows only the embedded world"),
        (("replay", "square.mp4", "--live", *bundle), "--live goes with neither"),
        (("up", "--config", "nothing.toml"), "nothing.toml"),
        (("run", "monitor"), "choose from proxy"),
        (("listen", "--address", "5556"), "not an address"),
        (("evaluate",), "name some drives"),
    ]:
        done = cli(*arguments, ok=False, cwd=tmp_path)
        assert (cause in done.stderr, done.stdout) == (True, ""), done.stderr


def test_a_reader_that_stops_early_causes_no_traceback(tmp_path, defaults):
    video = write_video(tmp_path / "a.mp4", shades(300, (64, 36)))
    command = [COMMAND, "replay", video, "--bundle", defaults.bundle_path, "--jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as replay:
        assert replay.stdout.readline().startswith(b"{")
        replay.stdout.close()
        assert replay.stderr.read() == b""


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("drivewatch_services.cli", "numpy"), ("drivewatch_evaluation.evaluate", "torch")],
)
def test_heavy_libraries_load_only_where_they_are_needed(module, heavy):
    code = f"import sys, {module}; sys.exit('{heavy}' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_wheel_lists_every_package():
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([name, *file.parent.relative_to(ROOT / folder).parts])
        for name, folder in setup["package-dir"].items()
        if name
        for file in (ROOT / folder).rglob("*.py")
    }
    assert found == set(setup["packages"])
