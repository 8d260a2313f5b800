"""The API's functions return the same results as the commands."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import mnbcli
from tests.helpers import SAMPLE_DATA_DIRECTORY, get_model_state, load_samples, make_csv, write_file

ARTICLES = load_samples()
TEXTS = [text for text, _ in ARTICLES]


def test_train_and_predict_match_commands(cli, trained):
    model = mnbcli.train(iter(ARTICLES))
    assert get_model_state(model) == get_model_state()

    predictions = mnbcli.predict(model, iter(TEXTS), min_confidence=0.99)
    actual = [
        (prediction.label or "", f"{prediction.confidence:.6f}", prediction.status)
        for prediction in predictions
    ]
    records = cli("predict", "--min-confidence", "0.99", stdin="\n".join(TEXTS)).records
    expected = [(record["label"], record["confidence"], record["status"]) for record in records]
    assert actual == expected
    assert predictions[-2:] == [predictions[58], predictions[59]]
    assert list(mnbcli.predict(model, [])) == []


def test_results_are_independent_of_processes_and_threads(tiny_blocks):
    samples = ARTICLES * 10
    texts = TEXTS * 10
    model = mnbcli.train(samples, jobs=2)
    assert get_model_state(model) == get_model_state(mnbcli.train(samples, jobs=1))
    with ThreadPoolExecutor(4) as executor:
        expected = list(executor.map(lambda text: mnbcli.predict(model, [text])[0], texts))
    assert list(mnbcli.predict(model, texts, jobs=2)) == expected


def test_functions_on_corpus_match_commands_on_file(cli, trained):
    train_path = SAMPLE_DATA_DIRECTORY / "articles.csv"
    test_path = SAMPLE_DATA_DIRECTORY / "unseen.csv"
    train_corpus = mnbcli.read(train_path)
    test_corpus = mnbcli.read(test_path)
    model = mnbcli.train(train_corpus)
    assert get_model_state(model) == get_model_state()
    assert list(train_corpus) == ARTICLES

    predictions = mnbcli.predict(model, test_corpus)
    expected = [(record["id"], record["label"]) for record in cli("predict", test_path).records]
    assert list(zip(predictions.ids, predictions.labels, strict=True)) == expected

    (expected_metrics,) = cli("evaluate", test_path, "--format=jsonl").objects
    for name, value in mnbcli.evaluate(model, test_corpus).overall().items():
        assert value == pytest.approx(expected_metrics[name], abs=1e-6)

    expected_ids = cli("audit", train_path, "--all").get_column("id")
    assert [finding.id for finding in mnbcli.audit(train_corpus, all=True)] == expected_ids

    restored_model = mnbcli.forget(mnbcli.update(model, test_corpus), test_corpus)
    assert get_model_state(restored_model) == get_model_state(model)

    unlabelled_corpus = mnbcli.read(SAMPLE_DATA_DIRECTORY / "unlabelled.txt")
    assert mnbcli.train(train_corpus, unlabelled=unlabelled_corpus).pseudo_label_count


def test_read_parses_multi_label_indicator_columns():
    path = write_file("a.csv", "Q;A;B\none;1;1\ntwo;0;1\n")
    corpus = mnbcli.read(path, text_column=1, label_column=["A", "B"], multi_label=True)
    assert corpus.labels == [["A", "B"], ["B"]]
    assert sorted(mnbcli.predict(mnbcli.train(corpus), corpus)[0].labels) == ["A", "B"]


def test_inspect_matches_command(cli, trained):
    terms_by_class = mnbcli.inspect(mnbcli.load("model.joblib"), words=3)
    expected = cli("inspect", "--words=3").get_column("top_words")
    assert [", ".join(terms) for terms in terms_by_class.values()] == expected


def test_vectorize_counts_in_vocabulary_terms(article_model):
    term_counts = mnbcli.vectorize(article_model, ["Team team zzz won", ""])
    assert term_counts == [{"team": 2, "won": 1}, {}]


def test_label_selects_same_rows_as_command(cli):
    samples = [(text, label if index % 2 else None) for index, (text, label) in enumerate(ARTICLES)]
    path = write_file("a.csv", make_csv(samples))
    expected = cli("label", path, "--next=5").get_column("text")
    for documents in (samples, mnbcli.read(path)):
        assert [query.text for query in mnbcli.label(documents, next=5)] == expected
