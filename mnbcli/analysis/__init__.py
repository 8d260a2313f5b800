"""Evaluation, quality gates, explanations, label noise detection and prevalence estimation."""
