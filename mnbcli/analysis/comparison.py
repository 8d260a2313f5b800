"""The confidence interval of an accuracy, and the paired comparison of two models."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from mnbcli.analysis.prevalence import CONFIDENCE_LEVEL
from mnbcli.utils.arrays import Array

_INTERVAL_Z = NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2)
_SIGNIFICANCE_Z = NormalDist().inv_cdf(0.975)  # two-sided, at a significance level of 5%


def compute_wilson_interval(proportion: float, sample_size: int) -> tuple[float, float]:
    """Return the Wilson score interval of a binomial proportion, at CONFIDENCE_LEVEL."""
    adjustment = _INTERVAL_Z**2 / sample_size
    center = proportion + adjustment / 2
    half_width = math.sqrt(adjustment * proportion * (1 - proportion) + adjustment**2 / 4)
    lower = (center - half_width) / (1 + adjustment)
    upper = (center + half_width) / (1 + adjustment)
    return max(lower, 0), min(upper, 1)


@dataclass
class ModelComparison:
    """Paired results of a candidate and a baseline, on documents that neither was trained on."""

    document_count: int = 0
    baseline_correct_count: int = 0
    win_count: int = 0  # only the candidate is correct
    loss_count: int = 0  # only the baseline is correct

    def add_batch(self, candidate_flags: Array, baseline_flags: Array) -> None:
        """Add the `BatchMetrics.document_flags` of both models for the same batch."""
        is_in_candidate, is_candidate_correct = candidate_flags
        is_in_baseline, is_baseline_correct = baseline_flags
        is_holdout = ~(is_in_candidate | is_in_baseline)
        self.document_count += int(is_holdout.sum())
        self.baseline_correct_count += int((is_baseline_correct & is_holdout).sum())
        self.win_count += int((is_candidate_correct & ~is_baseline_correct & is_holdout).sum())
        self.loss_count += int((is_baseline_correct & ~is_candidate_correct & is_holdout).sum())

    @property
    def accuracy_difference(self) -> float:
        """The candidate's accuracy minus the baseline's."""
        return (self.win_count - self.loss_count) / self.document_count

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """The Bonett-Price interval of the difference, which adds one win and one loss."""
        sample_size = self.document_count + 2
        center = (self.win_count - self.loss_count) / sample_size
        discordant_proportion = (self.win_count + self.loss_count + 2) / sample_size
        half_width = _INTERVAL_Z * math.sqrt((discordant_proportion - center**2) / sample_size)
        return max(center - half_width, -1), min(center + half_width, 1)

    @property
    def is_significant(self) -> bool:
        """The result of McNemar's test with a continuity correction, at the 5% level."""
        corrected_difference = abs(self.win_count - self.loss_count) - 1
        return corrected_difference > _SIGNIFICANCE_Z * math.sqrt(self.win_count + self.loss_count)

    def to_record(self) -> dict[str, float]:
        """Return the output fields that `evaluate --against` adds."""
        lower, upper = self.confidence_interval
        return {
            "compared": self.document_count,
            "other_accuracy": self.baseline_correct_count / self.document_count,
            "difference": self.accuracy_difference,
            "difference_low": lower,
            "difference_high": upper,
            "significant": self.is_significant,
        }
