"""The public Python API, which runs the commands' workflows on in-memory data and on files.

The re-exports are lazy, so a program loads only the modules of the functions that it uses.
"""

lazy from mnbcli.analysis.audit import Audit
lazy from mnbcli.analysis.evaluation import Evaluation
lazy from mnbcli.analysis.explanation import Explanation
lazy from mnbcli.api.annotation import annotate
lazy from mnbcli.api.corpus import Corpus, read
lazy from mnbcli.api.evaluation import audit, evaluate
lazy from mnbcli.api.inference import explain, predict
lazy from mnbcli.api.inspection import inspect, vectorize
lazy from mnbcli.api.labelling import label, themes
lazy from mnbcli.api.persistence import load, save
lazy from mnbcli.api.predictions import MultiLabelPrediction, Prediction, Predictions
lazy from mnbcli.api.reporting import report
lazy from mnbcli.api.training import train
lazy from mnbcli.api.updating import forget, merge, update
lazy from mnbcli.model.model import Model
lazy from mnbcli.utils.errors import MnbError

__all__ = [
    "Audit",
    "Corpus",
    "Evaluation",
    "Explanation",
    "MnbError",
    "Model",
    "MultiLabelPrediction",
    "Prediction",
    "Predictions",
    "annotate",
    "audit",
    "evaluate",
    "explain",
    "forget",
    "inspect",
    "label",
    "load",
    "merge",
    "predict",
    "read",
    "report",
    "save",
    "themes",
    "train",
    "update",
    "vectorize",
]
