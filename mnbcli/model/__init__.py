"""The trained model: term counts, weights, scoring, calibration and serialization.

Start with `naive_bayes`, the textbook model. A prediction passes through `scorer` (term ids to
log-probabilities), `calibrator` (calibrated probabilities) and `decision` (label and status).
`model.Model` connects them, and `linear` holds the tuned alternative to Naive Bayes.
"""
