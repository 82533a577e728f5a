"""Fit and predict on Dask arrays and data frames.

Each partition is reduced to Gram statistics where it is stored, and only those are transferred.
"""

from typing import Any, TypeVar

import numpy as np

from .._data.conversion import read_columns
from .._estimators.cross_validated_model import BaseCrossValidatedModel
from .._estimators.exact_model import BaseExactModel
from .._estimators.polynomial_model import BasePolynomialModel
from .._gram.source import PrecomputedSource
from .._results.state import ModelState
from .._utils.optional_imports import import_optional

__all__ = ["fit", "predict"]

# This precedes the imports of the submodules, which need Dask, so that the error names the extra.
_dask = import_optional("dask", extra="dask")

_ModelT = TypeVar("_ModelT", bound=BasePolynomialModel)


def _check_dask_collection(X: Any) -> None:
    if not _dask.is_dask_collection(X):
        raise TypeError(f"X must be a Dask array or data frame, not a {type(X).__name__}")


def fit(model: _ModelT, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> _ModelT:
    """Fit `model` in place, with the result that `model.fit` would have on all the rows.

    Rows are matched by position, and the chunks of the arguments need not match. Columns of one
    data frame come from one computation of it.

    Parameters
    ----------
    model : estimator
        A polyreg model other than `PolynomialSGD`.
    X : Dask array, data frame or series
    y : Dask or in-memory array, series or data frame
    sample_weight : float, or Dask or in-memory array or series, optional
    groups : Dask or in-memory array or series, optional
        The group labels of a cross-validated model.

    Returns
    -------
    model

    Raises
    ------
    ValueError
        If the arguments do not come from the same merge, sort or shuffle, so that the order of
        their rows may differ.

    Examples
    --------
    >>> import dask.array as da, polyreg, polyreg.dask
    >>> x = da.linspace(0, 1, 1000, chunks=250)
    >>> polyreg.dask.fit(polyreg.PolynomialRegression(2), x, 2 * x + 3 * x**2).coef_.round(6)
    array([2., 3.])
    """
    from ._folds import compute_folds
    from ._reduction import PartitionedDataset, make_empty_block

    fit_iteratively = getattr(model, "_fit_from_partitions", None)
    if not fit_iteratively and not isinstance(model, BaseExactModel | BaseCrossValidatedModel):
        raise TypeError(f"a {type(model).__name__} cannot be fitted on Dask partitions")
    model._check_target_given(y)
    _check_dask_collection(X)
    if groups is not None and not isinstance(model, BaseCrossValidatedModel):
        raise TypeError("only the cross-validated models take groups")
    schema = read_columns(make_empty_block(X, "X"), "X").get_input_schema()
    partitions = PartitionedDataset(X, y, sample_weight, groups)
    if model._estimator_kind == "classifier":
        partitions.encode_classes()
    targets = partitions.read_empty_dataset().targets
    assert targets is not None
    target_schema = targets.get_target_schema()

    if fit_iteratively:
        fit_iteratively(partitions, schema, partitions.classes)
    elif isinstance(model, BaseCrossValidatedModel):
        problems = model._make_problems(schema)
        folds = compute_folds(
            partitions, problems[-1].terms, cv=model.cv, random_state=model.random_state
        )
        model._fit_from_folds(folds, problems, schema, target_schema)
    elif isinstance(model, BaseExactModel):
        terms = model._make_problem(schema).terms
        source = PrecomputedSource(partitions.compute_gram_statistics(terms))
        model._fit_from_source(source, schema, target_schema, classes=partitions.classes)
    return model


def _predict_block(block: Any, model: Any) -> Any:
    """Predict for one partition. A pandas block keeps its index."""
    predictions = model.predict(block)
    if not hasattr(block, "iloc"):
        return predictions
    import pandas as pd

    container = pd.Series if predictions.ndim == 1 else pd.DataFrame
    return container(predictions, index=block.index)


def _copy_for_prediction(model: BasePolynomialModel) -> Any:
    """Return a single-threaded copy of `model`, without the statistics that it does not need."""
    state = model._fitted_state
    model_copy = model.__sklearn_clone__().set_params(n_jobs=1)
    model_copy._state = ModelState(
        schema=state.schema,
        target_schema=state.target_schema,
        problem=state.problem,
        solution=state.solution._replace(gram_statistics=None),
        classes=state.classes,
    )
    return model_copy


def predict(model: BasePolynomialModel, X: Any) -> Any:
    """Return lazy predictions, which later changes to `model` do not affect.

    Parameters
    ----------
    model : estimator
        Any fitted polyreg model.
    X : Dask array, data frame or series

    Returns
    -------
    Dask array for an array; otherwise a Dask series or data frame with the index of `X`

    Examples
    --------
    >>> import dask.array as da, polyreg, polyreg.dask
    >>> model = polyreg.PolynomialRegression(2).fit([0, 1, 2], [0, 1, 4])
    >>> polyreg.dask.predict(model, da.arange(3, 6, chunks=2)).compute().round(6)
    array([ 9., 16., 25.])
    """
    from ._reduction import make_empty_block

    _check_dask_collection(X)
    model_copy = _copy_for_prediction(model)
    meta = _predict_block(make_empty_block(X, "X"), model_copy)
    delayed_model = _dask.delayed(model_copy, traverse=False)
    if hasattr(X, "map_partitions"):
        return X.map_partitions(_predict_block, delayed_model, meta=meta)
    rows = X[:, np.newaxis] if X.ndim == 1 else X.rechunk({1: -1})
    if meta.ndim == 1:
        return rows.map_blocks(_predict_block, delayed_model, meta=meta, drop_axis=1)
    chunks = (rows.chunks[0], meta.shape[1:])
    return rows.map_blocks(_predict_block, delayed_model, meta=meta, chunks=chunks)
