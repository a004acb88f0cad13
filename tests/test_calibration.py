import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from drivewatch.manifest import Scene, Unit
from drivewatch_monitor.scene.alarm import AlarmLogic
from drivewatch_monitor.scene.calibration import calibrate_to_budget
from drivewatch_monitor.scene.held_out import HeldOut
from drivewatch_monitor.stats.calibration import Series
from drivewatch_monitor.training.footage import split

FPS = 10
UNITS = [Unit(name=name, channel=name, is_strength=True) for name in ("detector", "rain", "fog")]
SCENE = Scene(method="default", view=(128, 64), window=3, units=UNITS, channels={})


def nominal(minutes, seed, spread=0.1):
    """Scores that are as correlated from frame to frame as a drive's."""
    noise = np.random.default_rng(seed).standard_normal((round(minutes * 60 * FPS), len(UNITS)))
    return spread * lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], noise, axis=0)


def calibrated(scores, budget=2.0):
    held_out = HeldOut([Series(part, 1 / FPS) for part in np.array_split(scores, 6)])
    scene = calibrate_to_budget(SCENE, held_out, budget, [unit.name for unit in UNITS])
    return AlarmLogic(scene, held_out.tables())


def reasons(logic, scores, fps=FPS):
    found = []
    for frame, row in enumerate(np.asarray(scores).tolist()):
        logic.update(row, frame / fps)
        found.append(logic.explain())
    return found


def onsets(found):
    return int((np.diff([0, *map(bool, found)]) > 0).sum())


@pytest.mark.parametrize(("minutes", "budget"), [(3, 10), (60, 10), (60, 60)])
def test_the_budget_holds_on_correlated_scores_that_it_has_not_seen(minutes, budget):
    assert onsets(reasons(calibrated(nominal(minutes, 0), budget), nominal(90, 1))) <= 1.5 * budget


def test_a_larger_budget_buys_lower_thresholds():
    strict, loose = (calibrated(nominal(5, 0), budget).scene.channels for budget in (0.1, 50))
    assert all(loose[name].drift < strict[name].drift for name in strict)


@given(st.sampled_from([5, 10, 20, 30, 60]), st.floats(0.19, 0.2))
def test_a_moderate_shift_alarms_within_a_second_at_any_rate_but_not_if_it_is_brief(fps, strength):
    logic, quiet, odd = calibrated(np.zeros((600, 3))), [[0, 0, 0]] * fps, [[0, strength, 0]]
    found = reasons(logic, quiet + odd * (3 * fps) + quiet, fps)
    assert all(each == ["rain"] for each in found[2 * fps : 4 * fps]) and not any(found[:fps] + found[-fps // 2 :])
    logic.reset()
    assert not any(reasons(logic, quiet + odd * (fps // 3) + quiet, fps))


@given(st.lists(st.sampled_from([-1e9, -1.0, 0.0, 1e-9, 0.05, 1e9]), min_size=5, max_size=30))
def test_no_clock_makes_an_alarm_of_one_frame_or_hides_a_lasting_shift(steps):
    logic, time = calibrated(np.zeros((600, 3))), 0.0
    for frame, step in enumerate(steps):
        logic.update([0, 9 * (frame == 3), 0], time := time + step)
        assert not logic.fired
    for _ in range(4):
        logic.update([0, 9, 0], time)
    assert logic.fired == ["rain"]


def test_held_out_scores_read_back_with_the_gaps_of_units_that_were_trained_on_them():
    stretches = [Series(np.array([[np.nan, 1.5], [np.nan, 0.5]]), 0.1), Series(np.array([[0.25, 1.0]]), 0.2)]
    held_out = HeldOut.from_bytes(HeldOut(stretches).to_bytes())
    assert [table.tolist() for table in held_out.tables()] == [[0.25], [0.5, 1.0, 1.5]]
    assert [stretch.interval_s for stretch in held_out.complete()] == [0.2]


@pytest.mark.parametrize("odd", [[100], [100, 700, 1500], list(range(300, 310))])
def test_a_few_odd_frames_do_not_deafen_it(odd):
    scores = nominal(3, 0, spread=0.05)
    scores[odd] = 50
    assert reasons(calibrated(scores), [[0, 0.6, 0]] * 6)[-1] == ["rain"]


def test_scores_that_never_vary_do_not_make_a_trifle_an_alarm():
    assert not any(reasons(calibrated(np.zeros((600, 3))), [[0.05, 0.05, 0.05]] * 200))


@pytest.mark.parametrize("length", [1, 2])
def test_a_glitch_is_no_alarm_however_extreme(length):
    quiet = [[0, 0, 0]] * 15
    assert not any(reasons(calibrated(nominal(3, 0)), (quiet + [[1e6] * 3] * length) * 5 + quiet))


def test_a_shift_alarms_within_four_frames_and_clears_within_six_with_its_reason_kept():
    found = reasons(calibrated(nominal(3, 0, 0.02)), [[0, 0, 0]] * 10 + [[0, 0.8, 0]] * 500 + [[0, 0, 0]] * 10)
    assert all(each == ["rain"] for each in found[14:510])
    assert not any(found[:10] + found[516:])
    assert {tuple(each) for each in found} == {(), ("rain",)}


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([0, 0.7, 0.6], ["rain", "fog"]), ([0, 1, 0.3], ["rain"]), ([1, 0.3, 0], ["unknown"]), ([1, 0, 0.8], ["fog"])],
)
def test_a_reason_is_named_only_if_it_accounts_for_the_shift(scores, expected):
    assert reasons(calibrated(nominal(3, 0, 0.01)), [scores] * 20)[-1] == expected


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=14).filter(lambda n: sum(n) >= 200), st.integers(0, 9))
def test_training_and_held_out_frames_are_never_neighbours(lengths, seed):
    training, held_out = split(lengths, seed)
    assert training and held_out
    for ours in training:
        assert 0 <= ours.start < ours.stop <= lengths[ours.drive]
        for theirs in held_out:
            assert ours.drive != theirs.drive or max(ours.start - theirs.stop, theirs.start - ours.stop) >= 6
