import re

from support import cli

LINE = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} (DEBUG|INFO|WARNING|ERROR) +([\w-]+): .+"


def test_every_service_logs_to_the_file_and_the_terminal_stays_plain(config, tmp_path):
    done = cli("demo", "--config", config, "--seconds", 1, "--log-file", tmp_path / "run.log")
    lines = [re.fullmatch(LINE, line) for line in (tmp_path / "run.log").read_text().splitlines()]
    assert all(lines) and {"proxy", "bridge", "scene-monitor", "supervisor", "health"} < {line[2] for line in lines}
    assert any("scene clear" in line[0] for line in lines)
    assert done.stderr == "" and "scene clear" in done.stdout


def test_verbose_shows_the_log_in_the_terminal(config):
    done = cli("demo", "--config", config, "--seconds", 1, "--verbose")
    assert re.search(r"INFO +bridge: ready", done.stderr)
    assert all(re.fullmatch(LINE, line) for line in done.stderr.splitlines())


def test_a_service_under_a_process_manager_writes_full_lines(start, config):
    start("run", "proxy", "--config", config).says(r"\d\d:\d\d:\d\d,\d{3} INFO +proxy: ready")


def test_the_log_goes_into_no_file_of_the_users(tmp_path):
    for name, cause in (("drive.csv", "must end in .log"), ("recording.log", "not a drivewatch log")):
        (tmp_path / name).write_text("mine")
        assert cause in cli("replay", "a.mp4", "--log-file", tmp_path / name, ok=False).stderr
        assert (tmp_path / name).read_text() == "mine"


def test_what_ends_a_command_or_a_service_reaches_the_file(config, tmp_path):
    for number, arguments in enumerate([("replay", "nope.mp4"), ("up", "--config", config, "--bundle", "nope")]):
        cli(*arguments, "--log-file", log := tmp_path / f"{number}.log", ok=False)
        assert re.search(r"ERROR .*nope", log.read_text())
