import math

import mpmath
import numpy as np
import pytest
from crepes import ConformalClassifier
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import poisson

from drivewatch_evaluation.rates import poisson_interval
from drivewatch_monitor.stats.conformal import p_value
from drivewatch_monitor.stats.cusum import Cusum
from drivewatch_monitor.stats.martingale import log_mixture_martingale
from drivewatch_monitor.stats.surprise import SurpriseScale

scores = st.lists(st.integers(-20, 20).map(float), min_size=1, max_size=60).map(np.sort)


def surprise(calibration, score, tail):
    return SurpriseScale(calibration, tail)(score)


@given(st.lists(st.floats(1e-12, 1), min_size=1, max_size=30))
def test_martingale_is_the_integral_that_defines_it(p_values):
    n, log_product = len(p_values), sum(map(math.log, p_values))
    with mpmath.workdps(30):
        integral = mpmath.quad(lambda e: e**n * mpmath.exp((e - 1) * log_product), np.linspace(0, 1, 21).tolist())
    assert log_mixture_martingale(-log_product, n) == pytest.approx(float(mpmath.log(integral)), abs=1e-7)


@pytest.mark.parametrize("n", [1, 4, 20, 200, 2000])
@pytest.mark.parametrize("p", [1, 0.99, 0.9, 0.37, 0.36, 0.05, 1e-4, 1e-300])
def test_martingale_neither_overflows_nor_underflows(n, p):
    a = -n * math.log(p)
    exact = mpmath.log(mpmath.hyp1f1(1, n + 2, a, maxterms=10**7) / (n + 1))
    assert log_mixture_martingale(a, n) == pytest.approx(float(exact), rel=1e-9, abs=1e-9)


@given(scores, st.integers(-25, 25))
def test_p_values_agree_with_crepes_ties_included(calibration, score):
    theirs = ConformalClassifier().fit(calibration).predict_p(np.array([[float(score)]]), smoothing=False)
    assert p_value(calibration, score) == pytest.approx(theirs.item())


@given(scores, st.floats(-30, 30), st.floats(0, 30), st.none() | st.floats(0.01, 5))
def test_a_stranger_score_is_never_less_surprising(calibration, score, more, tail):
    assert 0 <= surprise(calibration, score, tail) <= surprise(calibration, score + more, tail)


def test_the_tail_tells_apart_what_ranks_cannot():
    calibration = np.linspace(0, 1, 100)
    assert surprise(calibration, 2, None) == surprise(calibration, 20, None) == pytest.approx(math.log(101))
    assert surprise(calibration, 20, 0.5) == pytest.approx(surprise(calibration, 2, 0.5) + 36)


def test_cusum_sums_the_excess_between_zero_and_its_cap():
    cusum = Cusum(drift=14, cap=50)
    assert [cusum.update(value) for value in (10, 20, 30, 100, 4, -100)] == [0, 6, 22, 50, 40, 0]


@pytest.mark.parametrize("count", [0, 1, 7])
def test_poisson_interval_leaves_its_share_in_each_tail(count):
    low, high = poisson_interval(count)
    assert poisson.cdf(count, high) == pytest.approx(0.025)
    assert poisson.sf(count - 1, low) == pytest.approx(0.025) if count else low == 0
