"""Clustering unlabelled texts with `themes`."""

import random
from collections import Counter

import pytest

import mnbcli
from tests.semi_supervised.support import FEEDBACK_PATH, FEEDBACK_TEXTS


@pytest.mark.parametrize("encoder", [None, "english"])
def test_themes_have_key_phrases_and_are_independent_of_input_order(encoder):
    themes = mnbcli.themes(FEEDBACK_TEXTS, encoder=encoder)
    shuffled_texts = random.Random(0).sample(FEEDBACK_TEXTS, len(FEEDBACK_TEXTS))
    assert mnbcli.themes(shuffled_texts, encoder=encoder) == themes

    assert (themes[-1].label, themes[-1].documents) == ("no answer", 15)
    assert sum(theme.documents for theme in themes) == len(FEEDBACK_TEXTS)
    assert 5 < len(themes) < 16
    phrases = [phrase for theme in themes for phrase in theme.phrases]
    assert set(" ".join(phrases).split()) >= {"password", "app", "size"}
    for theme in themes:
        assert len(set(theme.quotes)) == len(theme.quotes) > 1


def test_themes_finds_key_phrases_in_an_unsegmented_script():
    rng = random.Random(0)
    comments_by_subject = {
        "早餐": ["非常丰富", "品种很多", "味道不错"],
        "停车场": ["收费太贵", "位置太少", "很难找到"],
    }
    texts = []
    for subject in list(comments_by_subject) * 40:
        comment = rng.choice(comments_by_subject[subject])
        noise_character = rng.choice("甲乙丙丁戊己")
        texts.append(f"{subject}{comment}，{noise_character}")
    themes = mnbcli.themes(texts, count=2)
    assert {theme.phrases[0] for theme in themes} == set(comments_by_subject)


def test_annotated_rows_and_table_match_the_listed_themes(cli):
    arguments = ["themes", FEEDBACK_PATH, "--count=4"]
    themes = cli(*arguments, "--format=jsonl").objects
    annotated_rows = cli(*arguments, "--annotate", "--format=jsonl").objects
    expected_counts = {theme["label"]: theme["documents"] for theme in themes}
    assert Counter(row["mnb_label"] for row in annotated_rows) == expected_counts
    assert themes[0]["label"] in cli(*arguments, "--format=table").out


def test_themes_rejects_too_few_distinct_texts(cli):
    assert "too few distinct texts" in cli("themes", stdin="one\none\n", status=1).err
