"""`hessian` and `find_optimum`, which every polynomial model has."""

from typing import TYPE_CHECKING, Any

from .._utils.arrays import Array

if TYPE_CHECKING:
    from .._data.dataset import Dataset
    from .._results.optimum import Optimum
    from .._results.state import ModelState


class SurfaceMethodsMixin:
    """The curvature and the extrema of the fitted polynomial: a classifier's decision function."""

    if TYPE_CHECKING:

        @property
        def _fitted_state(self) -> ModelState: ...

        def _read_new_rows(self, X: Any) -> Dataset: ...

    def hessian(self, X: Any) -> Array:
        """Compute the second partial derivatives of the prediction, in the user's units.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input

        Returns
        -------
        ndarray of shape (rows, inputs, inputs), or (rows, targets, inputs, inputs) if `y` was 2-D

        Examples
        --------
        >>> from polyreg import PolynomialRegression
        >>> model = PolynomialRegression(2).fit([0, 1, 2, 3], [0, 1, 4, 9])
        >>> model.hessian([5]).round(9)
        array([[[2.]]])
        """
        from .._results.optimum import build_hessian

        dataset = self._read_new_rows(X)
        state = self._fitted_state
        hessian = state.get_derived(build_hessian).evaluate(dataset)
        return hessian[:, 0] if state.target_schema.is_1d else hessian

    def find_optimum(self, bounds: Any = None, maximize: bool = False) -> "Optimum":
        """Find the inputs at which the model is lowest, or highest, within bounds.

        The result is the global optimum for one input, for models without cross terms, and for a
        quadratic that is convex (concave, to maximize) or has at most 13 inputs. For other models
        it is the best local optimum from 1,024 fixed starting points.

        Parameters
        ----------
        bounds : sequence or dict, optional
            A pair (low, high) for each input, or a dict of pairs by input name. An input whose
            entry is None or absent is bounded by its fitted range. Equal bounds fix an input.
        maximize : bool, default False
            Find the maximum, and not the minimum.

        Returns
        -------
        x : ndarray of shape (inputs,)
            The inputs at the optimum. This and the others are the fields of a named tuple.
        value : float
            The model's value there.
        is_on_boundary : bool
            Whether an input that is not fixed is at one of its bounds.

        Examples
        --------
        >>> from polyreg import PolynomialRegression
        >>> model = PolynomialRegression(2).fit([0, 1, 3, 4], [5, 2, 2, 5])
        >>> optimum = model.find_optimum()
        >>> optimum.x.round(9), round(optimum.value, 9), optimum.is_on_boundary
        (array([2.]), 1.0, False)
        """
        from .._results.optimum import find_optimum

        return find_optimum(self._fitted_state, bounds, maximize)
