"""Maximum a posteriori (MAP) estimation by Newton's method with a backtracking line search.

The weights consist of a vector that all classes share, and a short vector per class, such as an
intercept. With `delta = weights - prior mean`, the objective is

    loss(weights) + delta @ prior Hessian @ delta / 2

optionally subject to linear inequality constraints on the shared weights.
"""

from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mnbcli.utils.arrays import Array
from mnbcli.utils.imports import import_with_lazy_dependencies

# A convex loss converges in a few iterations. These limits only terminate a stalled search.
_MAX_ITERATIONS = 30
_MAX_STEP_HALVINGS = 14

_MIN_CONSTRAINT_NORM = 1e-12
# Constraints may be nearly collinear, so the diagonal of the dual Hessian grows by this factor.
_DUAL_JITTER = 1e-8
_VIOLATION_TOLERANCE = 1e-6
_MAX_NNLS_ITERATIONS_PER_CONSTRAINT = 30  # generous, because `nnls` raises at the limit


@dataclass(frozen=True)
class Gaussian:
    """A normal distribution over the weights: a prior, or a Laplace approximation of a posterior.

    The Hessians are those of the negative log density, that is, precision matrices.
    """

    shared_mean: Array  # (n_features,)
    per_class_mean: Array  # (n_classes, n_class_features)
    shared_hessian: Array  # (n_features, n_features)
    per_class_hessian: Array  # (n_classes, n_class_features, n_class_features)


class Derivatives(NamedTuple):
    """The gradient and the Hessian blocks of a loss with respect to the weights."""

    shared_gradient: Array  # (n_features,)
    per_class_gradient: Array  # (n_classes, n_class_features)
    shared_hessian: Array  # (n_features, n_features)
    per_class_hessian: Array  # (n_classes, n_class_features, n_class_features)
    cross_hessian: Array  # (n_classes, n_class_features, n_features)


class LinearConstraints(NamedTuple):
    """The constraints `slack + matrix @ (shared weights - their prior mean) >= 0`."""

    matrix: Array  # (n_constraints, n_features)
    slack: Array  # (n_constraints,)


def fit_map_estimate(
    prior: Gaussian,
    compute_loss: Callable[[Array, Array], tuple[float, Array]],
    compute_derivatives: Callable[[Array], Derivatives],
    relative_tolerance: float,
    constraints: LinearConstraints | None = None,
) -> Gaussian:
    """Return the MAP weights, with the Hessian of the objective at the last Newton step.

    `compute_loss` maps the shared and the per-class weights to the loss and the predicted
    probabilities. `compute_derivatives` takes those probabilities.
    """
    feature_count = len(prior.shared_mean)
    posterior = prior
    constraint_matrix, initial_slack = constraints or (np.zeros((0, feature_count)), np.zeros(0))

    # `delta` is the flat vector of all weights minus their prior means.
    def split_delta(delta: Array) -> tuple[Array, Array]:
        return delta[:feature_count], delta[feature_count:].reshape(prior.per_class_mean.shape)

    def compute_prior_gradients(delta: Array) -> tuple[Array, Array]:
        shared_delta, per_class_delta = split_delta(delta)
        return (
            prior.shared_hessian @ shared_delta,
            np.einsum("cfg,cg->cf", prior.per_class_hessian, per_class_delta),
        )

    def compute_objective(delta: Array) -> tuple[float, Array]:
        shared_delta, per_class_delta = split_delta(delta)
        loss, probabilities = compute_loss(
            prior.shared_mean + shared_delta, prior.per_class_mean + per_class_delta
        )
        penalty = float(np.concatenate(compute_prior_gradients(delta), axis=None) @ delta) / 2
        return loss + penalty, probabilities

    def compute_step(delta: Array, probabilities: Array) -> Array:
        nonlocal posterior
        loss = compute_derivatives(probabilities)
        shared_prior_gradient, per_class_prior_gradient = compute_prior_gradients(delta)
        objective = loss._replace(
            shared_gradient=loss.shared_gradient + shared_prior_gradient,
            per_class_gradient=loss.per_class_gradient + per_class_prior_gradient,
            shared_hessian=loss.shared_hessian + prior.shared_hessian,
            per_class_hessian=loss.per_class_hessian + prior.per_class_hessian,
        )
        posterior = replace(
            prior,
            shared_hessian=objective.shared_hessian,
            per_class_hessian=objective.per_class_hessian,
        )
        slack = initial_slack + constraint_matrix @ delta[:feature_count]
        return _solve_block_step(objective, constraint_matrix, slack)

    initial_delta = np.zeros(feature_count + prior.per_class_mean.size)
    optimal_delta, _ = minimize_newton(
        initial_delta, compute_objective, compute_step, relative_tolerance=relative_tolerance
    )
    shared_delta, per_class_delta = split_delta(optimal_delta)
    return replace(
        posterior,
        shared_mean=prior.shared_mean + shared_delta,
        per_class_mean=prior.per_class_mean + per_class_delta,
    )


def _solve_block_step(derivatives: Derivatives, constraint_matrix: Array, slack: Array) -> Array:
    """Return the Newton step of all weights, as a flat vector.

    A Schur complement eliminates the per-class weights, so the cost is linear in n_classes.
    """
    # The last column is the solution for the gradient; the others are for the cross Hessian.
    solutions = np.linalg.solve(
        derivatives.per_class_hessian,
        np.dstack([derivatives.cross_hessian, derivatives.per_class_gradient]),
    )
    correction = np.einsum("cof,cog->fg", derivatives.cross_hessian, solutions)
    schur_complement = derivatives.shared_hessian - correction[:, :-1]
    reduced_gradient = derivatives.shared_gradient - correction[:, -1]
    shared_step = solve_constrained_step(
        schur_complement, reduced_gradient, constraint_matrix, slack
    )
    per_class_step = solutions[..., -1] - solutions[..., :-1] @ shared_step
    return np.concatenate([shared_step, per_class_step], axis=None)


def minimize_newton[State](
    point: Array,
    evaluate: Callable[[Array], tuple[float, State]],
    newton_step: Callable[[Array, State], Array],
    absolute_tolerance: float = 0,
    relative_tolerance: float = 0,
    bounds: tuple[Array | float, Array | float] = (-np.inf, np.inf),
) -> tuple[Array, State]:
    """Minimize a loss from the initial `point`, and return the minimizer and its state.

    `evaluate` returns the loss at a point, and the state from which `newton_step` computes the
    step to subtract. The step is halved until the loss decreases, and each point is clipped to
    `bounds`. The search stops when the decrease is within the tolerances.
    """
    loss, state = evaluate(point)
    for _ in range(_MAX_ITERATIONS):
        step = newton_step(point, state)
        for halving_count in range(_MAX_STEP_HALVINGS):
            candidate = (point - 0.5**halving_count * step).clip(*bounds)
            candidate_loss, candidate_state = evaluate(candidate)
            if candidate_loss < loss:
                break
        else:
            break
        decrease = loss - candidate_loss
        point = candidate
        loss = candidate_loss
        state = candidate_state
        if decrease < absolute_tolerance + relative_tolerance * loss:
            break
    return point, state


def solve_constrained_step(
    hessian: Array, gradient: Array, constraint_matrix: Array, slack: Array
) -> Array:
    """Return the Newton step subject to `constraint_matrix @ step <= max(slack, 0)`.

    The step minimizes `step @ hessian @ step / 2 - gradient @ step`. This quadratic program is
    solved through its dual, which has one nonnegative Lagrange multiplier per constraint.
    """
    solutions = np.linalg.solve(hessian, np.column_stack([gradient, constraint_matrix.T]))
    unconstrained_step = solutions[:, 0]
    constraint_directions = solutions[:, 1:]
    violations = constraint_matrix @ unconstrained_step - slack.clip(0)
    multipliers = _solve_dual(constraint_matrix @ constraint_directions, violations)
    return unconstrained_step - constraint_directions @ multipliers


def _solve_dual(dual_hessian: Array, violations: Array) -> Array:
    """Return the x >= 0 that minimizes `x @ dual_hessian @ x / 2 - violations @ x`.

    Factoring `dual_hessian` as `A.T @ A` makes this a nonnegative least squares problem.
    """
    norms = np.sqrt(dual_hessian.diagonal().clip(0)).clip(_MIN_CONSTRAINT_NORM)
    scaled_violations = violations / norms
    if not (scaled_violations >= _VIOLATION_TOLERANCE).any():
        return np.zeros(len(violations))
    # Unlike a Cholesky factorization, this tolerates a matrix that rounding has made indefinite.
    eigenvalues, eigenvectors = np.linalg.eigh(dual_hessian / np.outer(norms, norms))
    singular_values = np.sqrt(eigenvalues.clip(0) + _DUAL_JITTER)
    factor = singular_values[:, None] * eigenvectors.T
    target = scaled_violations @ eigenvectors / singular_values
    # This adds 3% to `train --tune` on the sample articles, and an ordinary import adds 60%.
    nnls = import_with_lazy_dependencies("scipy.optimize").nnls
    max_iterations = _MAX_NNLS_ITERATIONS_PER_CONSTRAINT * len(violations)
    scaled_multipliers, _ = nnls(factor, target, maxiter=max_iterations)
    return scaled_multipliers / norms
