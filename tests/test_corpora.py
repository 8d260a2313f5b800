"""Acceptance tests on public corpora. They skip unless $MNBCLI_CORPORA is set."""

import os
import tarfile

import pytest

import mnbcli


@pytest.mark.parametrize(("ngrams", "published_accuracy"), [(1, 0.8355), (2, 0.8659)])
def test_imdb_accuracy_matches_wang_and_manning(cli, corpora, ngrams, published_accuracy):
    cli("train", corpora / "imdb/train.csv.gz", "--binary", "--alpha", "1", "--ngrams", ngrams)
    (report,) = cli("evaluate", corpora / "imdb/test.csv.gz", "--format", "jsonl").objects
    assert report["accuracy"] == pytest.approx(published_accuracy, abs=0.01)


@pytest.mark.parametrize(
    ("name", "options", "document_count"),
    [
        ("spam.csv", ["--encoding=cp1252", "--label-column=v1", "--text-column=v2"], 5572),
        (
            "SMSSpamCollection",
            ["--no-input-header", "--no-quotes", "--label-column=1", "--text-column=2"],
            5574,
        ),
        ("banking77-test.csv", [], 3080),
    ],
)
def test_published_table_trains_and_errors_name_each_missing_option(
    cli, corpora, name, options, document_count
):
    path = corpora / "as-published" / name
    cli("train", path, *options)
    assert mnbcli.load("model.joblib").documents == document_count
    # With no header, the one column that is not the label is the text.
    for missing_option in set(options) - {"--text-column=2"}:
        message = cli("train", path, *(set(options) - {missing_option}), status=1).err
        assert missing_option.partition("=")[0] in message


def test_published_newsgroups_directories_train(cli, corpora):
    with tarfile.open(corpora / "as-published/20news-bydate.tar.xz") as archive:
        archive.extractall(filter="data")
    # The test files parse as mail. The training files do not, because tabs replace their newlines.
    assert "--encoding" in cli("train", "20news-bydate-train", status=1).err
    for arguments, document_count in (("train --encoding latin-1", 11_314), ("test", 7_532)):
        cli("train", *f"20news-bydate-{arguments}".split())
        assert mnbcli.load("model.joblib").documents == document_count


def test_published_spamassassin_mail_trains(cli, corpora):
    with tarfile.open(corpora / "as-published/spamassassin.tar.xz") as archive:
        archive.extractall(filter="data")
    for name in ("spam", "spam_2", "easy_ham", "easy_ham_2", "hard_ham"):
        os.renames(name, f"mail/{'ham' if 'ham' in name else 'spam'}/{name}")
    cli("train", "mail")
    assert mnbcli.load("model.joblib").documents == 6_046


def test_json_array_nested_in_an_object_trains(cli, corpora):
    cli("train", corpora / "as-published/AskUbuntuCorpus.json")
    model = mnbcli.load("model.joblib")
    assert (model.documents, len(model.classes)) == (162, 5)


def test_each_error_names_the_next_required_option(cli, corpora):
    arguments = ["train", corpora / "as-published/10kgnad-test.csv"]
    for expected_option, options in (
        ("--no-input-header", ["--no-input-header"]),
        ("--text-column", ["--text-column=2", "--label-column=1"]),
        ("--quote-char", ["--quote-char", "'"]),
    ):
        assert expected_option in cli(*arguments, status=1).err
        arguments += options
    cli(*arguments)
    model = mnbcli.load("model.joblib")
    assert (model.documents, len(model.classes)) == (1028, 9)
