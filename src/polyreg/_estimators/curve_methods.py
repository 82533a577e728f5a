"""The methods of a regressor that need exactly one input and one target."""

from typing import TYPE_CHECKING, Any

from .._results.state import ModelState
from .base import BaseEstimator

if TYPE_CHECKING:
    from numpy.polynomial import Polynomial

    from .._utils.parallel import Executor


class CurveMethodsMixin(BaseEstimator[ModelState]):
    """Adds `inverse_predict` and `to_numpy` to a regressor."""

    if TYPE_CHECKING:

        def _get_executor(self) -> Executor: ...

    def inverse_predict(self, y: Any, bounds: Any = None, out_of_range: str = "raise") -> Any:
        """For one input, find the x at which the curve equals each value.

        Parameters
        ----------
        y : float or array of shape (rows,)
        bounds : (lower, upper), optional
            The range of x to search; either end may be None. By default it is the fitted range,
            with the ends of the curve followed as far as the fitted values of y reach.
        out_of_range : {"raise", "nan"}, default "raise"
            What to do with a value that the curve does not reach within that range.

        Returns
        -------
        float or ndarray of shape (rows,)
            Dates or durations if the model was fitted on those, with NaT in place of NaN.

        Raises
        ------
        ValueError
            If the curve reaches a value more than once. The message lists the roots.
        """
        from .._results.inverse import predict_inverse

        return predict_inverse(
            self._fitted_state,
            y,
            bounds=bounds,
            out_of_range=out_of_range,
            executor=self._get_executor(),
        )

    def to_numpy(self) -> "Polynomial":
        """Convert a curve in one input to NumPy's polynomial class.

        Returns
        -------
        numpy.polynomial.Polynomial
            Its domain is centered on the fitted range, so it evaluates without cancellation.
        """
        from .._export.numpy_polynomial import to_numpy_polynomial

        return to_numpy_polynomial(self._fitted_state)
