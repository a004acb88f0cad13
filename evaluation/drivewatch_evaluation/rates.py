"""Exact confidence bounds on counts: Garwood's for a rate, and Clopper and Pearson's for a share."""

from scipy.special import betaincinv, gammaincinv


def poisson_upper(count: int, confidence: float) -> float:
    """Returns the one-sided upper bound at this confidence."""
    return float(gammaincinv(count + 1, confidence))


def poisson_interval(count: int) -> tuple[float, float]:
    """Returns the two-sided 95% interval."""
    lower = float(gammaincinv(count, 0.025)) if count else 0.0
    return lower, poisson_upper(count, 0.975)


def binomial_interval(count: int, total: int) -> tuple[float, float] | None:
    """Returns the two-sided 95% interval of a share, or None without any cases."""
    if not total:
        return None
    lower = float(betaincinv(count, total - count + 1, 0.025)) if count else 0.0
    return lower, float(betaincinv(count + 1, total - count, 0.975)) if count < total else 1.0
