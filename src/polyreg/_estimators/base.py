"""The base class of every estimator and transformer: parameters, fitted state and pickling."""

import inspect
from functools import cache
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from .._data.columns import ColumnBlocks, InputSchema
from .._data.conversion import read_columns
from .._utils.arrays import Array
from .._utils.sklearn_exceptions import make_sklearn_compatible_class
from ..exceptions import NotFittedError
from .sklearn_compat import SklearnCompatMixin


class StateWithSchema(Protocol):
    """Any fitted state: it records the columns of `X`."""

    @property
    def schema(self) -> InputSchema: ...


StateT = TypeVar("StateT", bound=StateWithSchema)


@cache
def _get_parameter_defaults(constructor: Any) -> dict[str, Any]:
    """Return the default of each parameter of `constructor`, by name, without `self`."""
    parameters = list(inspect.signature(constructor).parameters.values())[1:]
    return {parameter.name: parameter.default for parameter in parameters}


class BaseEstimator(SklearnCompatMixin, Generic[StateT]):
    """Parameter handling and fitted state.

    Everything learned from data is in one immutable object, `_state`, which is None before the
    first fit. A successful call replaces it in one assignment, so a failed or interrupted call
    leaves the estimator unchanged.
    """

    _state: StateT | None = None

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Store the constructor's `locals()` unchanged. They are validated in `fit`."""
        attributes = vars(self)
        attributes.update(arguments)
        del attributes["self"]

    @property
    def _parameter_defaults(self) -> dict[str, Any]:
        return _get_parameter_defaults(type(self).__init__)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments.

        Parameters
        ----------
        deep : bool, default True
            Ignored: no parameter is an estimator.

        Returns
        -------
        dict
            The value of each parameter, by name.
        """
        return {name: getattr(self, name) for name in self._parameter_defaults}

    def set_params(self, **params: Any) -> Self:
        """Change parameters. They take effect at the next fit.

        Parameters
        ----------
        **params
            New values, by the names of the constructor's parameters.

        Returns
        -------
        self
        """
        unknown_names = params.keys() - self._parameter_defaults.keys()
        if unknown_names:
            raise ValueError(
                f"Invalid parameter {min(unknown_names)!r} for {type(self).__name__}; "
                f"valid parameters are {list(self._parameter_defaults)}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = self._parameter_defaults
        texts = {name: repr(value) for name, value in self.get_params().items()}
        arguments = [
            f"{name}={text}" for name, text in texts.items() if text != repr(defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"

    @property
    def _fitted_state(self) -> StateT:
        """The fitted state. Raises NotFittedError before the first fit."""
        state = self._state
        if state is None:
            raise make_sklearn_compatible_class(NotFittedError)(
                f"this {type(self).__name__} is not fitted yet: call fit first"
            )
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def _read_inputs(self, X: Any) -> ColumnBlocks:
        """Read new rows, and check that they have the columns of the fit."""
        schema = self._fitted_state.schema
        inputs = read_columns(X, "X")
        schema.check_columns(inputs, self)
        return inputs

    @property
    def n_features_in_(self) -> int:
        """The number of inputs."""
        return self._fitted_state.schema.column_count

    @property
    def feature_names_in_(self) -> Array:
        """The names of the inputs, after a fit on a table whose column names are all strings."""
        names = self._fitted_state.schema.names
        if not names:
            raise AttributeError("feature_names_in_ is set only by a fit on named columns")
        return np.array(names, dtype=object)

    def __getstate__(self) -> dict[str, Any]:
        from .._serialization.pickling import encode_pickle_state

        return encode_pickle_state(vars(self))

    def __setstate__(self, pickle_state: dict[str, Any]) -> None:
        from .._serialization.pickling import decode_pickle_state

        vars(self).update(decode_pickle_state(pickle_state))
