"""The interface that every model type implements, so that callers need not test for the type."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Protocol, Self

from mnbcli.features.tokenizer_versions import TokenizerSpec
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.utils.arrays import Array


class ScoringFunction(NamedTuple):
    """A linear function of a document's term counts x, whose sum is N.

        logit(class) = intercept(class) + length_scale(N) · Σᵢ xᵢ · weight(termᵢ, class)

    Attributes:
        intercept: Shape (n_classes,).
        compute_term_weights: Maps term ids to their weights, with shape (n_ids, n_classes).
        compute_length_scale: Maps each document's N to its scale factor.
        is_one_vs_rest: Whether each logit is the log odds of one label against the rest, and so
            is normalized by a sigmoid instead of a softmax over the classes.
    """

    intercept: Array
    compute_term_weights: Callable[[Array], Array]
    compute_length_scale: Callable[[Array], Array]
    is_one_vs_rest: bool = False


class ModelWeights(Protocol):
    """The parameters that turn a `CountMatrix` into a `ScoringFunction`.

    Attributes:
        is_tuned: Whether the weights were fitted to documents. Unlike counts, such weights cannot
            be summed across models, and they are not log-likelihoods.
        model_type: The value of the model-file key `kind`.
        array_names: The model-file keys of the arrays that `to_arrays` returns, in order.
    """

    is_tuned: ClassVar[bool]
    model_type: ClassVar[str]
    array_names: ClassVar[tuple[str, ...]]

    @property
    def alpha(self) -> float:
        """The smoothing pseudo-count α."""

    def build_scoring_function(
        self, counts: CountMatrix, tokenizer_spec: TokenizerSpec, log_prior: Array
    ) -> ScoringFunction:
        """Return the scoring function for `counts`. `log_prior` has shape (n_classes,)."""

    def get_description(self) -> str:
        """Return the description of the model type that `inspect` prints."""

    def adjust_to_counts(self, old_counts: CountMatrix, new_counts: CountMatrix) -> Self:
        """Return the weights after documents, and possibly classes, were added or removed."""

    def to_arrays(self) -> Sequence[Array]:
        """Return the arrays to store in the model file, in the order of `array_names`."""

    @classmethod
    def from_arrays(cls, alpha: float, arrays: Sequence[Array], class_count: int) -> Self:
        """Invert `to_arrays`. Raise ValueError if the arguments are inconsistent."""
