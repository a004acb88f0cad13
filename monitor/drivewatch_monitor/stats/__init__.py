"""The statistics that monitors share: conformal p-values, martingales, CUSUM and calibration. None needs torch."""
