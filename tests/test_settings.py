import onnxruntime
import pytest

from drivewatch.errors import UserError
from drivewatch.settings import load_settings
from drivewatch_monitor.api import Monitor
from drivewatch_pipeline.table import node_table
from drivewatch_sim.scenario import Scenario, load_scenario, nominal_scenario, shipped_scenarios


def test_everything_binds_to_loopback(defaults):
    assert defaults.bus.gateway == "tcp://127.0.0.1:5556"
    assert all(address.startswith("tcp://127.0.0.1:") for address in (defaults.bus.publish, defaults.bus.subscribe))


def test_a_file_as_windows_saves_it_changes_only_its_keys(tmp_path, defaults):
    path = tmp_path / "mine.toml"
    path.write_bytes('bundle = "fitted/é"\r\n[camera]\r\nfps = 10\r\n'.encode("utf-8-sig"))
    settings = load_settings(path)
    assert (settings.camera.fps, settings.camera.width, settings.bus) == (10, 640, defaults.bus)
    assert settings.bundle_path == tmp_path / "fitted" / "é"


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"[camera]\nwidht = 3", "unknown key 'camera.widht'"),
        (b"[camra]\nwidth = 3", "unknown key 'camra'"),
        (b"[camera]\nfps = nan", "camera.fps"),
        (b"camera = 3", "'camera'"),
        (b'[bus]\ngateway = "5556"', "bus.gateway"),
        (b'[source]\ndrive = "a.mp4"', 'kind = "replay"'),
        (b"camera:\n  fps: 3", "not valid TOML"),
        ("[camera]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, named):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(UserError, match=named) as error:
        load_settings(tmp_path / "mine.toml")
    assert "mine.toml" in str(error.value)


@pytest.mark.parametrize("name", shipped_scenarios())
def test_shipped_scenarios_come_to_an_end_or_repeat(name):
    scenario = load_scenario(name)
    assert scenario.seconds or scenario.repeat_s


def test_a_mistyped_condition_is_named(tmp_path):
    (tmp_path / "wet.toml").write_text("[[episodes]]\nset = { rian = 1 }")
    with pytest.raises(UserError, match=r"unknown key 'episodes\.0\.set\.rian'"):
        load_scenario(str(tmp_path / "wet.toml"))


def test_an_episode_ramps_holds_ends_and_repeats():
    episode = {"start_s": 2, "end_s": 8, "ramp_s": 4, "set": {"rain": 1}, "expect": ["rain"]}
    scenario = Scenario.model_validate({"repeat_s": 10, "conditions": {"rain": 0.2, "fog": 0.1}, "episodes": [episode]})
    assert [scenario.at(time)[0].rain for time in (1, 4, 7, 8, 14)] == pytest.approx([0.2, 0.6, 1, 0.2, 0.6])
    assert [scenario.at(time)[1] for time in (1, 4, 8)] == [[], ["rain"], []]
    assert scenario.at(7)[0].fog == 0.1


def test_nominal_conditions_stay_within_their_ranges(defaults):
    for number in range(5):
        scenario = nominal_scenario(defaults.collect, number)
        for time in range(50):
            conditions, shift = scenario.at(time)
            assert not shift
            for name, (low, high) in defaults.collect.ranges.items():
                assert low - 1e-9 <= getattr(conditions, name) <= high + 1e-9


def test_a_budget_must_name_a_service_of_the_node_table():
    assert node_table(load_settings(budgets_ms={"scene-monitor": 20}))[1].budget_ms == 20
    with pytest.raises(UserError, match=r"budgets_ms\.monitor"):
        node_table(load_settings(budgets_ms={"monitor": 3}))


def test_a_device_that_is_not_there_is_an_error_and_no_silent_fallback(defaults):
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        with pytest.raises(UserError, match="onnxruntime-gpu"):
            Monitor(defaults.bundle_path, channels="bgr", device="cuda")
