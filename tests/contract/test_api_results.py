"""The fields and the documented attributes of the objects that the API returns."""

import pytest

import mnbcli
from mnbcli.sklearn import TextClassifier
from tests.helpers import SAMPLE_DATA_DIRECTORY, load_samples

# All fields of each named tuple, in order.
TUPLE_FIELDS = {
    "prediction": "label confidence status log_probs",
    "multi_label_prediction": "labels confidence status log_probs chances",
    "explanation": """
        label confidence status log_probs runner_up base words unknown_words log_likelihoods
        log_coefficient labels verdicts
    """,
    "explanation_word": "word count contributions",
    "explanation_verdict": "chance threshold",
    "class_quality": "documents precision recall f1",
    "mistake": "confidence id label predicted text",
    "calibration_bin": "low high documents confidence accuracy",
    "confidence_threshold": "min_confidence answered accuracy",
    "class_threshold": "threshold caught false_alarms recall precision",
    "report_class": "label answers share low high quotes changed before",
    "finding": "id label suggested chance reason text",
    "theme": "label documents share phrases quotes",
    "query": "id first second text",
}
# These objects also have internal attributes, so only the presence of the public ones is tested.
ATTRIBUTES = {
    "model": """
        classes documents vocabulary_size alpha estimated_accuracy baseline_accuracy
    """,
    "corpus": "texts labels",
    "error": "problem advice",
    "estimator": "model_ classes_",
    "predictions": "labels statuses ids confidences log_probs chances classes",
    "prediction": "labels",
    "multi_label_prediction": "label",
    "explanation": "pull",
    "evaluation": """
        documents accuracy baseline_accuracy macro_f1 calibration_error no_evidence unsure learnt
        mistakes classes overall
    """,
    "multi_label_evaluation": "accuracy macro_f1 micro_f1 precision_at_1 mistakes classes overall",
    "report": "documents estimated_accuracy unknown_words classes groups value",
}
OVERALL_KEYS = """
    documents accuracy baseline_accuracy macro_f1 calibration_error no_evidence unsure learnt
    accuracy_low accuracy_high
"""
ADDITIONAL_OVERALL_KEYS = {
    "evaluation": "compared other_accuracy difference difference_low difference_high significant",
    "multi_label_evaluation": "micro_f1 precision_at_1",
}


@pytest.fixture(scope="module")
def results(model_paths):
    """Return one instance of each result type."""
    model = mnbcli.load(model_paths["plain"])
    multi_label_model = mnbcli.load(model_paths["multi_label"])
    pairs = load_samples()
    texts = [text for text, _ in load_samples("unseen.csv")]
    evaluation = mnbcli.evaluate(
        model, texts, ["news"] * len(texts), against=mnbcli.load(model_paths["tuned"])
    )
    explanation = mnbcli.explain(model, texts[0])
    predictions = mnbcli.predict(model, texts)
    report = mnbcli.report(model, texts)
    audit = mnbcli.audit(pairs, all=True)
    return {
        "model": model,
        "corpus": mnbcli.read(SAMPLE_DATA_DIRECTORY / "unseen.csv"),
        "error": mnbcli.MnbError("Problem.", "Advice."),
        "estimator": TextClassifier().fit(*zip(*pairs, strict=True)),
        "predictions": predictions,
        "prediction": predictions[0],
        "multi_label_prediction": mnbcli.predict(multi_label_model, ["refund"])[0],
        "explanation": explanation,
        "explanation_word": explanation.words[0],
        "explanation_verdict": mnbcli.explain(multi_label_model, "invoice").verdicts["billing"],
        "evaluation": evaluation,
        "multi_label_evaluation": mnbcli.evaluate(multi_label_model, [("invoice", ["bug"])]),
        "class_quality": evaluation.classes()["news"],
        "mistake": evaluation.mistakes[0],
        "calibration_bin": evaluation.compute_calibration_bins()[0],
        "confidence_threshold": evaluation.compute_confidence_threshold_metrics()[0],
        "class_threshold": evaluation.compute_class_threshold_metrics()["news"][0],
        "report": report,
        "report_class": report.classes[0],
        "audit": audit,
        "finding": audit[0],
        "theme": mnbcli.themes([text for text, _ in pairs], count=2)[0],
        "query": mnbcli.label(pairs[:6] + [(text, None) for text in texts], next=1)[0],
    }


@pytest.mark.parametrize("result_name", TUPLE_FIELDS)
def test_named_tuple_fields(results, result_name):
    assert list(results[result_name]._fields) == TUPLE_FIELDS[result_name].split()


@pytest.mark.parametrize("result_name", ATTRIBUTES)
def test_public_attributes_exist(results, result_name):
    result = results[result_name]
    assert [name for name in ATTRIBUTES[result_name].split() if not hasattr(result, name)] == []


@pytest.mark.parametrize("result_name", ADDITIONAL_OVERALL_KEYS)
def test_evaluation_overall_keys(results, result_name):
    expected = OVERALL_KEYS.split() + ADDITIONAL_OVERALL_KEYS[result_name].split()
    assert list(results[result_name].overall()) == expected


def test_report_class_name(results):
    assert type(results["report"]).__name__ == "Report"


def test_inspect_and_vectorize_return_builtin_containers(results):
    model = results["model"]
    expected_terms = {"education": ["students"], "news": ["government"], "sports": ["team"]}
    assert mnbcli.inspect(model, words=1) == expected_terms
    assert mnbcli.vectorize(model, ["goal goal"]) == [{"goal": 2}]
