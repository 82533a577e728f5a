"""Ridge solutions for many alphas, accurate enough to be scored.

One kernel call solves all alphas on the float64 Gram matrix and bounds each error. Only the alphas
that it leaves inaccurate go to the general solver.
"""

from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._basis.polynomial import Polynomial
from .._gram.source import GramSource
from .._utils.arrays import Array
from .._utils.tolerances import MAX_FLOAT64_RESIDUAL_SQUARES_ERROR
from .dispatch import solve_ridge_path
from .normal_equations import NormalEquations
from .problem import Problem

# The error of the fitted values, relative to the residual norm. A score then has the nine digits
# that the Gram matrix of a test set gives it.
MAX_CANDIDATE_ERROR = MAX_FLOAT64_RESIDUAL_SQUARES_ERROR


class Candidates(NamedTuple):
    """The solutions at some of the alphas: a polynomial for each of them and each target."""

    alpha_indices: Array
    polynomials: Polynomial


def solve_ridge_candidates(source: GramSource, problem: Problem, alphas: Array) -> list[Candidates]:
    """Solve at every alpha. Solutions are grouped as far as they share a normalization."""
    groups = []
    unsolved_mask = np.ones(len(alphas), bool)
    if source.gram_statistics is not None:
        candidates = _solve_in_float64(source, problem, alphas)
        if candidates is not None:
            groups.append(candidates)
            if len(candidates.alpha_indices) == len(alphas):
                return groups
            unsolved_mask[candidates.alpha_indices] = False
    solutions = solve_ridge_path(source, problem, alphas[unsolved_mask].tolist(), is_final=False)
    for index, solution in zip(np.flatnonzero(unsolved_mask), solutions, strict=True):
        groups.append(Candidates(np.array([index]), solution.polynomial))
    normalization = groups[0].polynomials.normalization
    if not all(
        normalization.has_same_transform(group.polynomials.normalization) for group in groups
    ):
        return groups
    indices = np.concatenate([group.alpha_indices for group in groups])
    coefficients = np.concatenate([group.polynomials.coefficients for group in groups], axis=1)
    polynomials = Polynomial(problem.terms, normalization, coefficients, use_double_double=True)
    return [Candidates(indices, polynomials)]


def _solve_in_float64(source: GramSource, problem: Problem, alphas: Array) -> Candidates | None:
    """Return the accurate solutions. Alpha = 0 is left to the solver that decides the rank."""
    terms = problem.terms
    statistics = next(source.iter_gram_statistics(terms))
    equations = NormalEquations(problem, statistics)
    if statistics.is_double_double or equations.penalty_scaling is None:
        return None
    coefficients, errors = _kernels.solve_ridge_alphas(
        statistics.matrix[0], equations.penalty_matrix[0], terms.coefficient_count, alphas
    )
    (indices,) = ((errors <= MAX_CANDIDATE_ERROR) & (alphas > 0)).nonzero()
    if not len(indices):
        return None
    if len(indices) < len(alphas):
        coefficients = coefficients.take(indices, axis=1)
    coefficients = coefficients.reshape(2, -1, terms.column_count)
    polynomials = Polynomial(terms, statistics.normalization, coefficients, use_double_double=True)
    return Candidates(indices, polynomials)
