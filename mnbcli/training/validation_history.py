"""The weighting of a model's previous validation statistics against those of a new sample.

Each is weighted by the number of rows that it represents. The previous rows are discounted by the
square of the change in model size, because they were measured on a different model.
"""

from collections.abc import Callable
from dataclasses import dataclass

from mnbcli.model.validation_stats import MIN_VALIDATION_SAMPLES, ValidationStats
from mnbcli.training.validation_set import ValidationSet
from mnbcli.utils.arrays import Array

_DECAY_EXPONENT = 2
_SUFFICIENT_SAMPLE_SIZE = 200  # estimates accuracy to within about seven percentage points


@dataclass(frozen=True)
class ValidationHistory:
    """The previous statistics, and their weight in a weighted mean with a new sample."""

    previous_stats: ValidationStats | None
    previous_weight: float  # the new sample has weight 1 - previous_weight
    represented_row_count: float  # of the previous samples and the new one together
    effective_sample_size: float  # of the weighted mean

    @classmethod
    def from_validation_set(
        cls, previous_stats: ValidationStats | None, model_size: int, validation_set: ValidationSet
    ) -> ValidationHistory:
        """Weight `previous_stats` for a model that has `model_size` documents."""
        if previous_stats is None:
            return cls(
                previous_stats=None,
                previous_weight=0,
                represented_row_count=validation_set.represented_row_count,
                effective_sample_size=validation_set.effective_sample_size,
            )
        previous_size = previous_stats.model_document_count
        size_ratio = min(previous_size / model_size, model_size / previous_size)
        previous_row_count = previous_stats.represented_row_count * size_ratio**_DECAY_EXPONENT
        row_count = previous_row_count + validation_set.represented_row_count
        weight = previous_row_count / row_count
        relative_variance = (
            weight**2 / previous_stats.effective_sample_size
            + (1 - weight) ** 2 / validation_set.effective_sample_size
        )
        return cls(
            previous_stats=previous_stats,
            previous_weight=weight,
            represented_row_count=row_count,
            effective_sample_size=min(1 / relative_variance, row_count),
        )

    def average_with_previous(
        self, get_statistic: Callable[[ValidationStats], Array], new_value: Array
    ) -> Array:
        """Return the weighted mean of `new_value` and `get_statistic(self.previous_stats)`.

        A previous value that is absent or has another shape is ignored.
        """
        if self.previous_stats is None:
            return new_value
        previous_value = get_statistic(self.previous_stats)
        if previous_value.shape != new_value.shape:
            return new_value
        return self.previous_weight * previous_value + (1 - self.previous_weight) * new_value

    def has_sufficient_samples(self, model_size: int) -> bool:
        """Return whether the samples suffice to refit a model of `model_size` documents."""
        required_size: float = MIN_VALIDATION_SAMPLES
        if self.represented_row_count < model_size / 2:
            required_size = max(required_size, min(model_size / 4, _SUFFICIENT_SAMPLE_SIZE))
        return self.effective_sample_size >= required_size
