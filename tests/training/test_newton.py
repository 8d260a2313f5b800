"""The Newton step under linear inequality constraints."""

from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.training.solvers.newton import solve_constrained_step


def solve_by_enumeration(hessian, gradient, constraints, slack):
    """Return the optimal step with `constraints @ step <= slack`, by trying every active set."""
    dimension = len(gradient)
    feasible_steps = []
    for active_count in range(dimension + 1):
        for active_indices in map(list, combinations(range(len(constraints)), active_count)):
            active_constraints = constraints[active_indices]
            zeros = np.zeros((active_count, active_count))
            kkt_matrix = np.block([[hessian, active_constraints.T], [active_constraints, zeros]])
            solution = np.linalg.solve(kkt_matrix, np.append(gradient, slack[active_indices]))
            step = solution[:dimension]
            if (constraints @ step <= slack + 1e-9).all():
                feasible_steps.append(step)
    return min(feasible_steps, key=lambda step: step @ hessian @ step / 2 - gradient @ step)


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 6))
def test_constrained_step_is_optimal(seed, dimension, constraint_count):
    rng = np.random.default_rng(seed)
    hessian_factor = rng.normal(size=(dimension, dimension))
    hessian = hessian_factor @ hessian_factor.T + np.eye(dimension)
    constraints = rng.normal(size=(constraint_count, dimension))
    gradient = 5 * rng.normal(size=dimension)
    slack = rng.uniform(0.1, 1, constraint_count)

    expected = solve_by_enumeration(hessian, gradient, constraints, slack)
    step = solve_constrained_step(hessian, gradient, constraints, slack)
    assert np.allclose(step, expected, atol=1e-3)

    # Duplicate constraints and all-zero constraints do not change the solution.
    redundant_constraints = np.vstack([constraints, constraints, np.zeros_like(constraints)])
    redundant_slack = np.concatenate([slack, slack, np.zeros_like(slack)])
    step = solve_constrained_step(hessian, gradient, redundant_constraints, redundant_slack)
    assert np.allclose(step, expected, atol=1e-3)


def test_constrained_step_does_not_increase_an_existing_violation():
    gradient = np.array([3.0, 2.0])
    constraints = np.array([[1.0, 0.0]])
    slack = np.array([-1.0])
    step = solve_constrained_step(np.eye(2), gradient, constraints, slack)
    assert np.allclose(step, [0, 2], atol=1e-6)
