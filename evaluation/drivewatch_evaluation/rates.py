"""Exact (Garwood) confidence bounds on the mean of a Poisson count."""

from scipy.special import gammaincinv


def poisson_upper(count: int, confidence: float) -> float:
    return float(gammaincinv(count + 1, confidence))


def poisson_interval(count: int) -> tuple[float, float]:
    """Two-sided, 95%."""
    return float(gammaincinv(count, 0.025)) if count else 0.0, poisson_upper(count, 0.975)
