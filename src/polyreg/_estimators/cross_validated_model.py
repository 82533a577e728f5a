"""The fit pipeline of the models that select their degree and alpha by cross-validation."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from .._basis.terms import MAX_DEGREE, TermSet
from .._data.column_statistics import ColumnStatistics
from .._data.columns import InputSchema, TargetSchema
from .._data.dataset import Dataset
from .._gram.source import GramSource
from .._model_selection.alpha_grids import (
    ValidationCurve,
)
from .._model_selection.fold_statistics import DatasetFolds, Folds
from .._model_selection.grid_search import Validator, search_grid
from .._model_selection.split_validation import SplitValidator, restrict_source
from .._model_selection.splits import make_splits
from .._results.state import ModelState
from .._solvers.dispatch import is_wide_problem, solve_problem
from .._solvers.problem import ElasticNetPenalty, Problem, RidgePenalty
from .._utils.validation import check_integer
from .polynomial_model import BaseRegressor


def _check_degrees(degrees: Any) -> list[int]:
    """Return the distinct degrees, highest first. A long range fails at its first invalid value."""
    is_scalar = not isinstance(degrees, Iterable) or getattr(degrees, "ndim", 1) == 0
    distinct_degrees = {
        check_integer("degree", degree, minimum=0, maximum=MAX_DEGREE)
        for degree in ([degrees] if is_scalar else degrees)
    }
    if not distinct_degrees:
        raise ValueError("degrees must list at least one degree")
    return sorted(distinct_degrees, reverse=True)


def find_largest_tall_terms(problems: list[Problem], row_count: int) -> TermSet | None:
    """Return the terms whose Gram statistics contain those of every problem that is not wide."""
    tall_terms = [problem.terms for problem in problems if not is_wide_problem(problem, row_count)]
    return tall_terms[-1] if tall_terms else None


class BaseCrossValidatedModel(BaseRegressor):
    """A subclass defines its penalty and its default grid of alphas."""

    degrees: Any
    alphas: Any
    cv: Any
    random_state: Any

    def _make_penalty(self) -> RidgePenalty | ElasticNetPenalty:
        """Check the penalty's parameters, and return it with alpha = 0."""
        raise NotImplementedError

    def _make_curve(
        self, problem: Problem, source: GramSource, statistics: ColumnStatistics
    ) -> ValidationCurve:
        """Return the alphas to score for the degree of `problem`."""
        raise NotImplementedError

    def _make_problems(self, schema: InputSchema) -> list[Problem]:
        """Check the parameters, and return a problem for each distinct set of terms, by size."""
        penalty = self._make_penalty()
        problem_by_size = {}
        for degree in _check_degrees(self.degrees):
            problem = self._make_unpenalized_problem(schema, degree)
            problem_by_size[problem.terms.column_count] = problem._replace(penalty=penalty)
        return [problem_by_size[size] for size in sorted(problem_by_size)]

    def _make_validator(
        self, dataset: Dataset, problems: list[Problem], *, X: Any, y: Any, groups: Any
    ) -> tuple[Validator, GramSource]:
        """Return the validator that `cv` specifies, and the source of all rows."""
        row_count = dataset.row_count
        splits = make_splits(
            self.cv, row_count, random_state=self.random_state, X=X, y=y, groups=groups
        )
        min_train_count = min(split.count_train_rows(row_count) for split in splits)
        folds = DatasetFolds(dataset, splits, find_largest_tall_terms(problems, min_train_count))
        return SplitValidator(folds, self._get_executor(verbose=self.verbose)), folds.full_source

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every degree and alpha, and refit the best pair on all rows.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : array of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional
            The weights of the rows, in the fits and in the scores.
        groups : array of shape (rows,), optional
            With an integer `cv`, rows that share a label stay in one fold. A splitter receives
            the labels.

        Returns
        -------
        self
        """
        dataset = self._read_dataset(X, y, sample_weight, verbose=False)
        dataset.check_not_empty()
        assert dataset.targets is not None
        schema = dataset.inputs.get_input_schema()
        problems = self._make_problems(schema)
        validator, source = self._make_validator(dataset, problems, X=X, y=y, groups=groups)
        target_schema = dataset.targets.get_target_schema()
        return self._search_and_refit(validator, source, problems, schema, target_schema)

    def _fit_from_folds(
        self,
        folds: Folds,
        problems: list[Problem],
        schema: InputSchema,
        target_schema: TargetSchema,
    ) -> Self:
        """Fit to splits whose statistics have been computed elsewhere."""
        validator = SplitValidator(folds, self._get_executor(verbose=self.verbose))
        return self._search_and_refit(validator, folds.full_source, problems, schema, target_schema)

    def _search_and_refit(
        self,
        validator: Validator,
        source: GramSource,
        problems: list[Problem],
        schema: InputSchema,
        target_schema: TargetSchema,
    ) -> Self:
        """Select the best candidate, fit it to `source`, and replace the state."""
        statistics = source.compute_column_statistics()
        curves = [
            self._make_curve(problem, restrict_source(source, problem), statistics)
            for problem in problems
        ]
        results, best_index = search_grid(validator, curves, statistics)
        problem_by_degree = {problem.terms.degree: problem for problem in problems}
        problem = problem_by_degree[int(results.degrees[best_index])]
        problem = problem.replace_alpha(float(results.alphas[best_index]))
        solution = solve_problem(restrict_source(source, problem), problem)
        self._state = ModelState(
            schema=schema,
            target_schema=target_schema,
            problem=problem,
            solution=solution._replace(gram_statistics=None),
            search_results=results,
        )
        return self

    def get_metadata_routing(self) -> Any:
        """Return the metadata requests. Unless it is set, that for `groups` is the splitter's."""
        routing = super().get_metadata_routing()
        if routing.fit.requests["groups"] is None and hasattr(self.cv, "get_metadata_routing"):
            alias = self.cv.get_metadata_routing().split.requests.get("groups")
            routing.fit.add_request(param="groups", alias=alias)
        return routing

    _get_default_requests = get_metadata_routing

    @property
    def degree_(self) -> int:
        """The selected degree."""
        return self._fitted_state.problem.terms.degree

    @property
    def alpha_(self) -> float:
        """The selected alpha."""
        return self._fitted_state.problem.alpha

    @property
    def cv_results_(self) -> dict[str, Any]:
        """A row for each candidate, in the columns of `GridSearchCV`. A score is minus the MSE."""
        results = self._fitted_state.search_results
        assert results is not None
        mean_errors = results.errors.mean(axis=1)
        with np.errstate(invalid="ignore"):
            error_stds = results.errors.std(axis=1)
        candidates = zip(results.degrees.tolist(), results.alphas.tolist(), strict=True)
        return {
            "param_degree": results.degrees.copy(),
            "param_alpha": results.alphas.copy(),
            "params": [{"degree": degree, "alpha": alpha} for degree, alpha in candidates],
            **{
                f"split{index}_test_score": -errors for index, errors in enumerate(results.errors.T)
            },
            "mean_test_score": -mean_errors,
            "std_test_score": error_stds,
            "rank_test_score": np.searchsorted(np.sort(mean_errors), mean_errors) + 1,
        }
