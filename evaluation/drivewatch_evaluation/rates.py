"""Exact (Garwood) confidence bounds on the mean of a Poisson count."""

from scipy.special import gammaincinv


def poisson_upper(count: int, confidence: float) -> float:
    """Returns the one-sided upper bound at this confidence."""
    return float(gammaincinv(count + 1, confidence))


def poisson_interval(count: int) -> tuple[float, float]:
    """Returns the two-sided 95% interval."""
    lower = float(gammaincinv(count, 0.025)) if count else 0.0
    return lower, poisson_upper(count, 0.975)
