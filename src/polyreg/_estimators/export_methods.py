"""`to_code` and `to_onnx`, which every polynomial model has."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .._results.state import ModelState


class ExportMethodsMixin:
    """Export of a fitted model to programs that run without polyreg."""

    if TYPE_CHECKING:

        @property
        def _fitted_state(self) -> ModelState: ...

    def to_code(self, language: str, name: str = "predict", dtype: str = "float64") -> str:
        """Return source code that evaluates the model, in Horner form on centered, scaled inputs.

        The code computes `predict` for a regressor, the probabilities for `PolynomialLogistic`,
        and `decision_function` for `PolynomialClassifier`. For two classes it has one output,
        which is that of ``classes_[1]``.

        Parameters
        ----------
        language : {"c", "python", "sql", "excel"}
            "c" defines ``double predict(const double *x)`` or, for several outputs,
            ``void predict(const double *x, double *y)``. "python" defines a function of one row.
            "sql" gives an expression of the named columns for each output, separated by commas.
            "excel" gives a formula of the cells A2, B2, ... for each output, separated by tabs.
        name : str, default "predict"
            The name of the C or Python function.
        dtype : {"float64", "float32"}, default "float64"
            The type of the C function. float32 code states its error bound in a comment.

        Returns
        -------
        str

        Raises
        ------
        ValueError
            If a formula exceeds Excel's length or nesting limit.
        PrecisionError
            If the terms cancel too much for an SQL or Excel formula.

        Examples
        --------
        >>> from polyreg import PolynomialRegression
        >>> model = PolynomialRegression(1).fit([0, 1, 2], [1, 3, 5])
        >>> namespace = {}
        >>> exec(model.to_code("python"), namespace)
        >>> namespace["predict"]([10])
        21.0
        """
        from .._export.code import generate_code

        return generate_code(
            self._fitted_state,
            language=language,
            name=name,
            dtype=dtype,
            has_probabilities=hasattr(self, "predict_proba"),
        )

    def to_onnx(self, dtype: str = "float64") -> Any:
        """Return the model as an ONNX graph. Needs the extra `onnx`.

        The input "X" has shape (rows, inputs). The output "y" has the values and shape of
        `predict` for a regressor, `predict_proba` for `PolynomialLogistic`, and
        `decision_function` for `PolynomialClassifier`.

        Parameters
        ----------
        dtype : {"float64", "float32"}, default "float64"
            The type of both tensors. A float32 graph states its error bound in `doc_string`.

        Returns
        -------
        onnx.ModelProto
        """
        from .._export.onnx_graph import build_onnx_model

        return build_onnx_model(
            self._fitted_state, dtype=dtype, has_probabilities=hasattr(self, "predict_proba")
        )
