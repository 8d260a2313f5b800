"""A pretrained BERT sentence encoder, run by CTranslate2 with int8 quantization.

It is loaded from the Hugging Face Hub or a directory. Only its weights, tokenizer data and
configuration are read, so no code from the repository is executed.
"""

import json
import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
lazy import ctranslate2
lazy import huggingface_hub
lazy import safetensors.numpy
lazy import tokenizers
lazy from huggingface_hub import constants
lazy from huggingface_hub.utils import disable_progress_bars

from mnbcli.utils.arrays import Array, compute_offsets, iter_row_ranges
from mnbcli.utils.errors import MnbError, require_extra
from mnbcli.utils.message_format import format_option, quote_text

ENCODER_REPOSITORIES = {
    "english": "sentence-transformers/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
_REQUIRED_LIBRARIES = ("ctranslate2", "huggingface_hub", "safetensors", "tokenizers")
_CONFIG_FILE = "config.json"
_TOKENIZER_FILE = "tokenizer.json"
_WEIGHTS_FILE = "model.safetensors"
_POOLING_CONFIG_FILE = "1_Pooling/config.json"
_REQUIRED_FILES = (_CONFIG_FILE, _TOKENIZER_FILE, _WEIGHTS_FILE)
_MAX_INPUT_TOKENS = 128  # the sequence length on which both named encoders were trained
MAX_INPUT_CHARACTERS = 1_000  # enough to contain that many tokens
_MAX_BATCH_TOKENS = 2**10  # so that a batch fits in the CPU cache
_MAX_TIMEOUT_SECONDS = 3_600  # a much larger timeout overflows in the Hub client's sockets


class SentenceEncoder:
    """An encoder from a key of `ENCODER_REPOSITORIES`, a Hub repository id or a directory."""

    def __init__(self, name: str, thread_count: int) -> None:
        for library in _REQUIRED_LIBRARIES:
            require_extra(library, "encoder", _REQUIRED_LIBRARIES)
        self._name = name
        self._thread_count = thread_count
        self._directory = _resolve_encoder_directory(name)
        with self._translate_load_errors():
            tokenizer_path = self._directory / _TOKENIZER_FILE
            self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_path)).compile()
            pooling_path = self._directory / _POOLING_CONFIG_FILE
            pooling_config = json.loads(pooling_path.read_text()) if pooling_path.exists() else {}
        self._uses_cls_pooling = bool(pooling_config.get("pooling_mode_cls_token"))

    @contextmanager
    def _translate_load_errors(self) -> Iterator[None]:
        """Convert the libraries' exceptions, which have no common base class, to `MnbError`."""
        try:
            yield
        except MnbError, MemoryError:
            raise
        except Exception as error:
            raise MnbError(
                f"The encoder {self._name} cannot be loaded ({str(error)[:200]}).",
                f"Check that these files exist and are not corrupt: {', '.join(_REQUIRED_FILES)}.",
            ) from None

    def embed_texts(
        self, texts: Sequence[str], progress: Callable[[float], None] = lambda _: None
    ) -> Array:
        """Return the L2-normalized (n_texts, n_dimensions) embeddings of truncated `texts`."""
        sequences = self._tokenize_texts(texts)
        # Sorting by length minimizes the padding in a batch.
        order = sorted(
            range(len(sequences)), key=lambda index: (len(sequences[index]), sequences[index])
        )
        token_offsets = compute_offsets(np.array([len(sequences[index]) for index in order]))
        batches = [
            [sequences[index] for index in order[start:stop]]
            for start, stop in iter_row_ranges(token_offsets, _MAX_BATCH_TOKENS)
        ]
        # The model is not cached: it starts threads, which must end before the process next forks.
        with self._translate_load_errors():
            model = _load_model(self._directory, self._thread_count)
        batch_vectors = []
        with ThreadPoolExecutor(self._thread_count) as executor:
            for vectors in executor.map(partial(self._embed_batch, model), batches):
                batch_vectors.append(vectors)
                progress(len(batch_vectors) / len(batches))
        vectors = np.concatenate(batch_vectors)[np.argsort(order)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _tokenize_texts(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the token ids of each text, truncated and without padding."""
        truncation = tokenizers.Truncation(max_length=_MAX_INPUT_TOKENS)
        prefixes = [text[:MAX_INPUT_CHARACTERS] for text in texts]
        encodings = self._tokenizer.encode_batch(prefixes, padding=None, truncation=truncation)
        return [encoding.ids for encoding in encodings]

    def _embed_batch(self, model: Any, batch: list[list[int]]) -> Array:
        """Return each sequence's CLS hidden state, or the sum of its hidden states."""
        hidden_states = np.array(model.forward_batch(batch).last_hidden_state)
        lengths = np.array([1 if self._uses_cls_pooling else len(sequence) for sequence in batch])
        pooling_mask = np.arange(hidden_states.shape[1]) < lengths[:, None]
        return np.einsum("tw,twd->td", pooling_mask, hidden_states)


def _resolve_encoder_directory(name: str) -> Path:
    """Return the directory of the encoder's files, downloading them if they are not cached."""
    if name not in ENCODER_REPOSITORIES and os.path.isdir(name):
        return Path(name)
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if not os.isatty(2):
        disable_progress_bars()
    download_options: dict[str, Any] = {
        "repo_id": ENCODER_REPOSITORIES.get(name, name),
        "allow_patterns": [*_REQUIRED_FILES, _POOLING_CONFIG_FILE],
    }
    with suppress(Exception):
        cache_directory = Path(
            huggingface_hub.snapshot_download(**download_options, local_files_only=True)
        )
        if all((cache_directory / file_name).exists() for file_name in _REQUIRED_FILES):
            return cache_directory
    try:
        return Path(huggingface_hub.snapshot_download(**download_options))
    except Exception as error:  # a network error, a disk error or an invalid name
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:160]
        raise MnbError(
            f"The encoder {quote_text(name, 80)} could not be downloaded ({reason}).",
            f"{format_option('encoder')} must be english, multilingual, a Hugging Face repository "
            "id or a directory.",
        ) from None


def _load_model(directory: Path, thread_count: int) -> Any:
    """Convert the checkpoint in `directory`, and return it as a `ctranslate2.Encoder`."""
    config = json.loads((directory / _CONFIG_FILE).read_text())
    model_type = config.get("model_type")
    activation = config.get("hidden_act")
    if (model_type, activation) != ("bert", "gelu"):
        raise MnbError(
            "Unsupported encoder architecture: expected BERT with GELU activation, got "
            f"model_type {quote_text(str(model_type))} and "
            f"hidden_act {quote_text(str(activation))}.",
            "The MiniLM, E5, BGE and GTE encoders have the supported architecture.",
        )
    model_spec = _build_model_spec(config, _load_weights(directory / _WEIGHTS_FILE))
    with tempfile.TemporaryDirectory() as converted_directory:
        model_spec.save(converted_directory)
        del model_spec
        return ctranslate2.Encoder(
            converted_directory, compute_type="int8", inter_threads=thread_count, intra_threads=1
        )


def _load_weights(path: Path) -> dict[str, Array]:
    """Return the tensors of a safetensors file as float32, by name without the "bert." prefix."""
    return {
        name.removeprefix("bert."): tensor.astype(np.float32, copy=False)
        for name, tensor in safetensors.numpy.load_file(path).items()
    }


def _build_model_spec(config: dict[str, Any], weights: dict[str, Array]) -> Any:
    """Return a CTranslate2 model specification of BERT, removing the large tensors from `weights`.

    This replaces CTranslate2's converter, which requires PyTorch.
    """

    def set_linear(layer_spec: Any, *module_names: str) -> None:
        layer_spec.weight = np.concatenate([weights.pop(f"{name}.weight") for name in module_names])
        layer_spec.bias = np.concatenate([weights.pop(f"{name}.bias") for name in module_names])

    def set_layer_norm(layer_spec: Any, module_name: str) -> None:
        layer_spec.gamma = weights[f"{module_name}.LayerNorm.weight"]
        layer_spec.beta = weights[f"{module_name}.LayerNorm.bias"]

    encoder_spec = ctranslate2.specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=ctranslate2.specs.Activation.GELU,
        layernorm_embedding=True,
    )
    encoder_spec.scale_embeddings = False
    encoder_spec.embeddings[0].weight = weights.pop("embeddings.word_embeddings.weight")
    # Every token has type id 0, so that embedding is folded into the position embeddings.
    token_type_embedding = weights["embeddings.token_type_embeddings.weight"][0]
    encoder_spec.position_encodings.encodings = (
        weights["embeddings.position_embeddings.weight"] + token_type_embedding
    )
    set_layer_norm(encoder_spec.layernorm_embedding, "embeddings")
    for layer_index, layer in enumerate(encoder_spec.layer):
        prefix = f"encoder.layer.{layer_index}"
        attention = layer.self_attention
        projection_names = [f"{prefix}.attention.self.{name}" for name in ("query", "key", "value")]
        set_linear(attention.linear[0], *projection_names)
        set_linear(attention.linear[1], f"{prefix}.attention.output.dense")
        set_layer_norm(attention.layer_norm, f"{prefix}.attention.output")
        set_linear(layer.ffn.linear_0, f"{prefix}.intermediate.dense")
        set_linear(layer.ffn.linear_1, f"{prefix}.output.dense")
        set_layer_norm(layer.ffn.layer_norm, f"{prefix}.output")
    model_spec = ctranslate2.specs.TransformerEncoderModelSpec(encoder_spec)
    # The input consists of token ids, so the vocabulary only needs placeholders.
    vocabulary_size = len(encoder_spec.embeddings[0].weight)
    model_spec.register_vocabulary([str(token_id) for token_id in range(vocabulary_size)])
    model_spec.config.layer_norm_epsilon = config["layer_norm_eps"]
    model_spec.config.unk_token = "0"
    model_spec.validate()
    return model_spec
