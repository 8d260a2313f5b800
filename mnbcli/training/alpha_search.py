"""Selection of the smoothing parameter alpha, by hill climbing on a grid of leave-one-out results.

Class statistics have shape (3, n_classes): true positives, predicted count and support.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mnbcli.training.leave_one_out import HoldoutScores
from mnbcli.training.validation_history import ValidationHistory
from mnbcli.utils.arrays import Array
from mnbcli.utils.parallel.threads import map_in_threads


class AlphaSearchConfig(NamedTuple):
    """The search space and the objective of a search for alpha."""

    grid: tuple[float, ...]  # ascending
    initial_alphas: tuple[float, ...]  # a subset of `grid`
    objective: Callable[[Array], float]  # of class statistics; higher is better


class NaiveBayesEvaluator(NamedTuple):
    """Functions from alpha to the leave-one-out results of untuned Naive Bayes."""

    compute_scores: Callable[[float], HoldoutScores]
    # The statistics are soft: a prediction near the decision boundary, which is mostly noise,
    # counts as partly correct.
    compute_class_stats: Callable[[float], Array]


def select_alpha(
    config: AlphaSearchConfig,
    compute_class_stats: Callable[[float], Array],
    history: ValidationHistory,
    current_alpha: float,
) -> tuple[float, Array]:
    """Return the best alpha, and the (n_alphas, 3, n_classes) statistics averaged with `history`.

    The search starts from `current_alpha` if the history outweighs the sample, and otherwise from
    the initial alphas. It continues while a neighbour is better. Ties go to the alpha nearest 1.
    """
    grid = config.grid
    initial_alphas = (current_alpha,) if history.previous_weight > 0.5 else config.initial_alphas
    stats_by_index: dict[int, Array] = {}

    def get_nearest_stats(index: int) -> Array:
        nearest_index = min(sorted(stats_by_index), key=lambda evaluated: abs(evaluated - index))
        return stats_by_index[nearest_index]

    pending_indices = [grid.index(alpha) for alpha in initial_alphas]
    while pending_indices:
        new_stats = map_in_threads(compute_class_stats, [grid[index] for index in pending_indices])
        stats_by_index.update(zip(pending_indices, new_stats, strict=True))
        # An alpha that was not evaluated takes the statistics of the nearest one that was, so that
        # the averages of all alphas cover the same documents.
        sample_stats = np.array([get_nearest_stats(index) for index in range(len(grid))])
        class_stats = history.average_with_previous(
            lambda stats: stats.alpha_class_stats, sample_stats
        )
        scores = [config.objective(stats) for stats in class_stats]
        best_index = max(
            stats_by_index, key=lambda index: (scores[index], -abs(np.log(grid[index])))
        )
        pending_indices = [
            index
            for index in (best_index - 1, best_index + 1)
            if 0 <= index < len(grid) and index not in stats_by_index
        ]
    return grid[best_index], class_stats
