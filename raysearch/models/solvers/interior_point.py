"""ε-SVR by Mehrotra's interior-point method, which takes about a dozen iterations for any C.

It minimises aᵀKa / 2 - yᵀa + ε Σ(p + q), where a = p - q, Σa = 0, and p and q lie in [0, C].
"""

import numpy as np

from raysearch.models.deadline import check_deadline

MAX_ITERATIONS = 50
GAP_TOLERANCE = 1e-3  # the duality gap at convergence, relative to the objective
MAX_C = 1e5  # above this, rounding errors prevent convergence
SIGNS = np.array([[1.0], [-1.0]])


def solve_svr(
    kernel: np.ndarray, y: np.ndarray, c: float, epsilon: float
) -> tuple[np.ndarray, float] | None:
    """Return each row's coefficient and the bias, or None if the method does not converge."""
    from scipy.linalg.lapack import dpotrf, dpotrs

    row_count = len(y)
    # The slacks of p and q to their lower and upper bounds, and the dual variable of each bound.
    point, direction = np.empty((2, 2, 4, row_count))
    (slack, dual), (slack_step, dual_step) = point, direction
    slack[:2], slack[2:], dual[:2], dual[2:] = 0.1 * c, 0.9 * c, 0.3, 0.3 / 9
    alpha, bias, residuals, ones = np.zeros(row_count), 0.0, -y, np.ones(row_count)
    for iteration in range(MAX_ITERATIONS):
        check_deadline()
        gap = np.vdot(slack, dual)
        objective = (
            c * np.maximum(np.abs(residuals) - epsilon, 0).sum() + abs(alpha @ (residuals + y)) / 2
        )
        if iteration and gap < GAP_TOLERANCE * (objective + 1e-6):
            return alpha, bias
        ratio = dual / slack
        scaling = 1 / (ratio[:2] + ratio[2:])
        signed_scaling, diagonal = SIGNS * scaling, 1 / (scaling[0] + scaling[1])
        system = kernel.copy()
        system.flat[:: row_count + 1] += diagonal
        factor, failed = dpotrf(system.T, lower=1, overwrite_a=1, clean=0)
        if failed:
            break
        ones_solution = dpotrs(factor, ones, lower=1)[0]
        rhs = negative_gradient = -(SIGNS * residuals + epsilon)
        centring: np.ndarray | float = 0.0
        for is_predictor in (True, False):
            scaled_rhs = signed_scaling * rhs
            reduced_rhs = (scaled_rhs[0] + scaled_rhs[1]) * diagonal
            alpha_step = dpotrs(factor, reduced_rhs, lower=1)[0]
            bias_step = alpha_step.sum() / ones_solution.sum()
            alpha_step -= bias_step * ones_solution
            residual_step = reduced_rhs - diagonal * alpha_step
            slack_step[:2] = rhs * scaling - signed_scaling * residual_step
            slack_step[2:] = -slack_step[:2]
            dual_step[:] = centring - dual - ratio * slack_step
            step_length = 0.99 / max(-(direction / point).min(), 0.99)
            if is_predictor:
                second_order = slack_step * dual_step
                gap_ratio = 1 - step_length + step_length**2 * second_order.sum() / gap
                centring = corrected = (gap_ratio**2 * gap / slack.size - second_order) / slack
                rhs = negative_gradient + corrected[:2] - corrected[2:]
        point += step_length * direction
        alpha += step_length * alpha_step
        bias += step_length * bias_step
        residuals = residuals + step_length * residual_step
    return None
