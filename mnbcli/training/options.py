"""The training options, and the tokenizer configuration and sample limits that they imply."""

from typing import Literal, NamedTuple

from mnbcli.features.batch import InputKind
from mnbcli.features.labels import LabelConfig
from mnbcli.features.tokenizer import TokenizerConfig
from mnbcli.model.linear import MIN_TUNED_ALPHA
from mnbcli.model.prior import Prior, validate_prior
from mnbcli.training.bottom_k_sample import MIN_SAMPLE_DOCUMENTS, SampleLimits
from mnbcli.utils import limits
from mnbcli.utils.errors import UsageError
from mnbcli.utils.message_format import format_option, quote_text

_MAX_ALPHA = 1e9
_TUNED_NGRAM_SIZE = 2
# Tuning adds trigrams and character n-grams for texts of up to this many tokens. Longer texts have
# enough features without them.
_MAX_SHORT_TEXT_TOKENS = 64
# Interactive commands omit character n-grams if the input has more text than this.
MAX_INTERACTIVE_CHAR_NGRAM_BYTES = 2 * 2**20


def get_training_sample_limits(tune: bool, multi_label: bool = False) -> SampleLimits:
    """Return the limits of the document sample that is retained while counting.

    Label sets are too numerous to stratify by, so an untuned multi-label sample is larger instead.
    """
    if tune:
        max_documents, max_nonzeros = 50_000, 10_000_000
    elif multi_label:
        max_documents, max_nonzeros = 6_000, 500_000
    else:
        max_documents, max_nonzeros = 4_000, 300_000
    return SampleLimits(
        max_documents, max_nonzeros, MIN_SAMPLE_DOCUMENTS, is_stratified=not multi_label
    )


class TrainingOptions(NamedTuple):
    """The options of `train`. If `ngrams` or `binary` is None, its default depends on `tune`."""

    alpha: float | Literal["auto"] = "auto"
    prior: Prior = "data"
    tune: bool = False
    ngrams: int | None = None
    binary: bool | None = None
    stop_words: tuple[str, ...] = ()
    min_count: int = 1
    max_words: int | None = None
    exact_labels: bool = False
    keep_markup: bool = False
    multi_label: bool = False
    label_separator: str | None = None

    @property
    def label_config(self) -> LabelConfig:
        """The configuration for parsing and normalizing labels."""
        return LabelConfig.from_options(self.exact_labels, self.multi_label, self.label_separator)

    def validate_values(self) -> None:
        """Raise `UsageError` if an option is out of range, or conflicts with another."""
        if self.multi_label and self.prior != "data":
            raise UsageError(
                f"{format_option('prior')} cannot be used with {format_option('multi_label')}: "
                "it applies to mutually exclusive classes.",
                f"To predict a label more or less often, pass {format_option('threshold')} when "
                "predicting.",
            )
        validate_prior(self.prior)
        if self.alpha != "auto":
            if isinstance(self.alpha, str) or not 0 <= self.alpha <= _MAX_ALPHA:
                value = quote_text(self.alpha) if isinstance(self.alpha, str) else self.alpha
                raise UsageError(
                    f"{format_option('alpha')} must be auto or a number from 0 to 1e9, got {value}."
                )
            if self.tune and self.alpha < MIN_TUNED_ALPHA:
                raise UsageError(
                    f"{format_option('tune')} requires smoothing, got alpha {self.alpha}. Pass "
                    f"{format_option('alpha', '1e-6')} or more, or omit it."
                )
        if self.ngrams is not None and not 1 <= self.ngrams <= limits.MAX_NGRAM_SIZE:
            raise UsageError(
                f"{format_option('ngrams')} must be from 1 to {limits.MAX_NGRAM_SIZE}, "
                f"got {self.ngrams}."
            )
        for name, limit in ("min_count", self.min_count), ("max_words", self.max_words):
            if limit is not None and limit < 1:
                raise UsageError(f"{format_option(name)} must be at least 1, got {limit}.")

    def build_tokenizer_config(self, input_kind: InputKind = "text") -> TokenizerConfig:
        """Return the tokenizer configuration, which has more token types if `tune` is set."""
        untuned_config = TokenizerConfig(
            max_ngram_size=self.ngrams or 1,
            is_binary=bool(self.binary),
            stop_words=self.stop_words,
            is_markup_kept=self.keep_markup,
        )
        if not self.tune or input_kind == "counts":
            return untuned_config
        tuned_config = untuned_config._replace(
            max_ngram_size=self.ngrams or _TUNED_NGRAM_SIZE,
            is_binary=self.binary is not False,
            has_start_tokens=True,
        )
        # On mail, trigrams and character n-grams cost time and do not reduce the error rate.
        if input_kind == "mail":
            return tuned_config
        return tuned_config._replace(
            has_char_ngrams=True,
            max_short_text_tokens=_MAX_SHORT_TEXT_TOKENS,
            has_short_text_trigrams=None if self.ngrams else True,
        )


def build_interactive_tokenizer_config(
    input_kind: InputKind, text_byte_count: int
) -> TokenizerConfig:
    """Return a faster variant of the tuned tokenizer configuration, for interactive commands."""
    ngram_size = 1 if input_kind == "counts" else _TUNED_NGRAM_SIZE
    config = TrainingOptions(tune=True, ngrams=ngram_size).build_tokenizer_config(input_kind)
    has_char_ngrams = config.has_char_ngrams and text_byte_count <= MAX_INTERACTIVE_CHAR_NGRAM_BYTES
    return config._replace(has_char_ngrams=has_char_ngrams, max_short_text_tokens=None)
