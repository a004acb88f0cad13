"""The scene monitor: β-VAE scores, conformal p-values, martingale, CUSUM and reasons."""
