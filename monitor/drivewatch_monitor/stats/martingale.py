"""The mixture martingale over conformal p-values."""

import math


def log_mixture_martingale(total_surprise: float, n: int) -> float:
    """Returns log M over n p-values, where M = ∫₀¹ ∏ ε pᵢ^(ε−1) dε and `total_surprise` is a = −Σ log pᵢ.

    M = Σₖ aᵏ n! / (n + 1 + k)!, which converges quickly for a < n + 1. For larger a the same sum is
    n! eᵃ / aⁿ⁺¹ · (1 − Q), where Q = e⁻ᵃ Σₖ₌₀ⁿ aᵏ / k! is at most about a half. Neither form overflows on its side.
    """
    a = total_surprise
    if a < n + 1:
        total, term, k = 1.0, 1.0, n + 2
        while term > 1e-17 * total:
            term *= a / k
            total, k = total + term, k + 1
        return math.log(total / (n + 1))
    log_a = math.log(a)
    q = sum(math.exp(k * log_a - a - math.lgamma(k + 1)) for k in range(n + 1))
    return math.lgamma(n + 1) + a - (n + 1) * log_a + math.log1p(-q)
