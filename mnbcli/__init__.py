"""A fast, explainable Naive Bayes text classifier.

>>> import mnbcli
>>> model = mnbcli.train([("refund my order", "billing"), ("the app crashes", "tech")])
>>> mnbcli.predict(model, ["I want a refund"])[0].label
'billing'
"""

# `_legacy_modules` installs an import finder for old pickles. The API loads on first use.
# isort: off
from mnbcli import _legacy_modules as _legacy_modules
lazy from mnbcli.api import Audit, Corpus, Evaluation, Explanation, MnbError, Model
lazy from mnbcli.api import MultiLabelPrediction, Prediction, Predictions
lazy from mnbcli.api import audit, evaluate, explain, forget, load, merge, predict, read, save
lazy from mnbcli.api.annotation import annotate
lazy from mnbcli.api.reporting import report
lazy from mnbcli.api import inspect, label, themes, train, update, vectorize

__version__ = "0.4.0.dev0"
__all__ = ["Audit", "Corpus", "Evaluation", "Explanation", "MnbError", "Model"]
__all__ += ["MultiLabelPrediction", "Prediction", "Predictions"]
__all__ += ["audit", "evaluate", "explain", "forget", "load", "merge", "predict", "read", "save"]
__all__ += ["annotate", "inspect", "label", "report", "themes", "train", "update", "vectorize"]
