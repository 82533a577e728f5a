"""The base class of the transformers: output containers and feature names."""

import sys
from typing import Any, Self

import numpy as np

from .._data.columns import ColumnBlocks
from .._utils.arrays import Array
from .._utils.validation import check_option
from .base import BaseEstimator, StateT

OUTPUT_CONTAINERS = (None, "default", "pandas", "polars")


def get_output_dtype(inputs: ColumnBlocks) -> type:
    """Return float32 if every column of `inputs` is float32, and otherwise float64."""
    return np.float32 if all(block.dtype.char == "f" for block in inputs.blocks) else np.float64


class BaseTransformer(BaseEstimator[StateT]):
    """A subclass defines `fit` and `_transform_columns`."""

    _estimator_kind = "transformer"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the state from `X`, and return `self`."""
        raise NotImplementedError

    def _transform_columns(self, inputs: ColumnBlocks) -> Array:
        """Return the transformed rows, as a new 2-D array."""
        raise NotImplementedError

    def _format_output_names(self, input_names: list[str]) -> list[str]:
        """Return the name of each output column."""
        return input_names

    def transform(self, X: Any) -> Any:
        """Transform the rows of `X`.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input

        Returns
        -------
        ndarray of shape (rows, outputs), or the frame that `set_output` selects
            float32 if all of `X` is, and otherwise float64.
        """
        output = self._transform_columns(self._read_inputs(X))
        container = self._transform_output
        if container is None and "sklearn" in sys.modules:
            container = sys.modules["sklearn"].get_config()["transform_output"]
        if container == "pandas":
            import pandas as pd

            index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
            return pd.DataFrame(output, index, self.get_feature_names_out(), copy=False)
        if container == "polars":
            import polars as pl

            return pl.DataFrame(output, self.get_feature_names_out().tolist(), orient="row")
        return output

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit to `X`, and transform it.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : ignored
        **fit_params
            Further arguments of `fit`.

        Returns
        -------
        ndarray of shape (rows, outputs), or the frame that `set_output` selects
        """
        return self.fit(X, y, **fit_params).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Select the container that `transform` and `fit_transform` return.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional
            "default" is a NumPy array. None leaves the setting unchanged.

        Returns
        -------
        self
        """
        if check_option("transform", transform, OUTPUT_CONTAINERS) is not None:
            self._transform_output = transform
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of the inputs. By default `feature_names_in_`, or else x0, x1, ...

        Returns
        -------
        ndarray of str objects
        """
        schema = self._fitted_state.schema
        names = schema.get_display_names() if input_features is None else list(input_features)
        if schema.names and tuple(names) != schema.names:
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(names) != schema.column_count:
            raise ValueError(f"input_features should have length equal to {schema.column_count}")
        return np.array(self._format_output_names([str(name) for name in names]), dtype=object)
