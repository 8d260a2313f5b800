"""Accuracy and calibration on the test splits of the corpora, compared with baselines."""
