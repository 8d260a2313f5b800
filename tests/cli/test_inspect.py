"""The `inspect` command."""

from tests.helpers import get_model_state, make_csv, write_file


def test_inspect_reports_sizes_and_discriminative_terms(cli, trained):
    (summary,) = cli("inspect", "--format", "jsonl").objects

    _, terms, *_ = get_model_state()
    assert summary["documents"] == 60
    assert summary["vocabulary_size"] == len(terms)
    assert summary["classes"]["sports"]["top_words"][0] == "team"
    assert not any("the" in details["top_words"] for details in summary["classes"].values())


def test_inspect_omits_singleton_terms_and_looks_up_word_probabilities(cli):
    samples = [("jackpot", "spam"), ("agenda", "ham")] * 3 + [("once", "ham")]
    cli("train", write_file("a.csv", make_csv(samples)))

    assert cli("inspect").get_column("top_words") == ["agenda", "jackpot"]
    # With Laplace smoothing, (0 + 1) / (4 + 3) for ham and (3 + 1) / (3 + 3) for spam.
    probabilities = cli("inspect", "--word", "Jackpot").get_column("probability")
    assert probabilities == ["0.142857", "0.666667"]
    assert "not in the vocabulary" in cli("inspect", "--word", "zzz", status=1).err
