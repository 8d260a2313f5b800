"""The commands that modify a model: `update`, `forget` and `merge`."""

from pathlib import Path

import mnbcli
from tests.cli.paths import UNSEEN_PATH
from tests.helpers import get_class_document_counts, get_model_state, load_samples


def test_forget_reverses_update_and_merge(cli, trained):
    original_state = get_model_state()
    text = "a subpoena"

    cli("update", "--text", text, "--label", "sports")
    cli("forget", "--text", text, "--label", "sports")
    cli("update", "--label", "legal", stdin=f"{text}\n")
    expected_model = mnbcli.train([*load_samples(), (text, "legal")])
    assert get_model_state() == get_model_state(expected_model)

    # Forgetting the document under another label fails, and saves nothing.
    updated_model = Path("model.joblib").read_bytes()
    cli("forget", "--text", text, "--label", "sports", status=1)
    assert Path("model.joblib").read_bytes() == updated_model
    cli("forget", "--text", text, "--label", "legal")

    cli("train", UNSEEN_PATH, "-o", "other")
    cli("merge", "model.joblib", "other", "-o", "model.joblib")
    assert get_class_document_counts() == {"education": 23, "news": 23, "sports": 23}
    cli("forget", UNSEEN_PATH)
    assert get_model_state() == original_state
