"""Fixtures for the tests of semi-supervised learning."""

import pytest

from mnbcli.semi_supervised.encoder import SentenceEncoder

_EMBEDDINGS_BY_BATCH = {}


@pytest.fixture(autouse=True)
def memoized_encoder(monkeypatch):
    """Run the encoder's forward pass once per process for each distinct batch of token ids.

    The forward pass is deterministic and dominates the run time. The key is the whole batch, so
    results do not depend on which tests ran earlier.
    """
    embed_batch = SentenceEncoder._embed_batch

    def embed_batch_once(encoder, model, batch):
        key = (encoder._name, tuple(map(tuple, batch)))
        if key not in _EMBEDDINGS_BY_BATCH:
            _EMBEDDINGS_BY_BATCH[key] = embed_batch(encoder, model, batch)
        return _EMBEDDINGS_BY_BATCH[key].copy()

    monkeypatch.setattr(SentenceEncoder, "_embed_batch", embed_batch_once)
