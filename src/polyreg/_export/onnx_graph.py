"""A fitted model as an ONNX graph of elementwise operators on the input columns."""

import json
from typing import Any, NamedTuple

import numpy as np

from .._results.state import ModelState
from .._utils.optional_imports import import_optional
from .._utils.validation import check_option
from .code import DTYPES, describe_error_bounds
from .compensated import MULTIPLY_ADD_OPERATIONS, SPLITTER
from .horner_form import (
    ZERO,
    Constant,
    HornerForm,
    HornerNode,
    Link,
    Variable,
    build_horner_form,
    get_value_operand,
    get_variable_name,
    iter_statements,
)
from .rounding_error import FLOAT32_PRECISION, compute_error_bounds, select_best_conditioned_form
from .source_code import convert_to_float32

# The oldest versions in which the operators have their current form, so that old runtimes work.
OPSET_VERSION = 13
IR_VERSION = 7
OPERATOR_TYPES = {"+": "Add", "-": "Sub", "*": "Mul"}
INPUT_NAME = "X"
OUTPUT_NAME = "y"


class _Value(NamedTuple):
    """The name of a tensor and, in double-double arithmetic, that of its low part."""

    high: str
    low: str = ""


class _GraphBuilder:
    """Collects the nodes and constants of a graph."""

    def __init__(self, onnx: Any, *, is_float32: bool, is_compensated: bool) -> None:
        self.onnx = onnx
        self.is_float32 = is_float32
        self.is_compensated = is_compensated
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self.number_names: dict[float, str] = {}

    def add_node(self, operator_type: str, *inputs: str, **attributes: Any) -> str:
        """Append an operator, and return the name of its output."""
        name = f"v{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator_type, inputs, [name], **attributes))
        return name

    def add_tensor(self, array: Any) -> str:
        """Append a constant tensor, and return its name."""
        name = f"c{len(self.initializers)}"
        self.initializers.append(self.onnx.numpy_helper.from_array(np.asarray(array), name))
        return name

    def add_number(self, value: float) -> str:
        """Return the name of a scalar constant, which is stored once."""
        if value not in self.number_names:
            scalar = convert_to_float32(value) if self.is_float32 else np.float64(value)
            self.number_names[value] = self.add_tensor(scalar)
        return self.number_names[value]

    def add_constant(self, constant: Constant) -> _Value:
        """Return a constant in the graph's precision."""
        low = self.add_number(constant.low) if self.is_compensated else ""
        return _Value(self.add_number(constant.high), low)

    def add_column(self, input_index: int) -> str:
        """Return a column of the input, of shape (rows, 1)."""
        indices = self.add_tensor(np.array([input_index], np.int64))
        return self.add_node("Gather", INPUT_NAME, indices, axis=1)

    def add_variable(self, variable: Variable) -> _Value:
        """Return a centered and scaled input."""
        column = self.add_column(variable.input_index)
        scale = self.add_number(variable.scale)
        if not self.is_compensated:
            centered = self.add_node("Sub", column, self.add_number(variable.origin))
            return _Value(self.add_node("Mul", centered, scale))
        scaled = _Value(self.add_node("Mul", column, scale), self.add_number(0.0))
        offset = self.add_constant(Constant(-variable.origin * variable.scale))
        return self.add_multiply_add(scaled, self.add_constant(Constant(1.0)), offset)

    def add_multiply_add(self, a: _Value, b: _Value, c: _Value) -> _Value:
        """Return a * b + c."""
        if not self.is_compensated:
            return _Value(self.add_node("Add", self.add_node("Mul", a.high, b.high), c.high))
        names = {"splitter": self.add_number(SPLITTER)}
        for argument, value in (("a", a), ("b", b), ("c", c)):
            names[f"{argument}_high"] = value.high
            names[f"{argument}_low"] = value.low
        for target, left, operator, right in MULTIPLY_ADD_OPERATIONS:
            names[target] = self.add_node(OPERATOR_TYPES[operator], names[left], names[right])
        return _Value(names["result_high"], names["result_low"])

    def add_polynomial(self, root: HornerNode, values: dict[str, _Value]) -> str:
        """Return the value of a tree, of shape (rows, 1). `values` has the variables by name."""

        def get_value(operand: str | Constant) -> _Value:
            return values[operand] if isinstance(operand, str) else self.add_constant(operand)

        if not root.children:
            shape = self.add_node("Shape", self.add_column(0))
            return self.add_node("Expand", self.add_number(root.constant.high), shape)
        for statement in iter_statements(root, "h0"):
            values[statement.target] = self.add_multiply_add(
                values[statement.factor],
                get_value(statement.multiplicand),
                get_value(statement.addend),
            )
        result = get_value(get_value_operand(root, "h0"))
        return self.add_node("Add", *result) if self.is_compensated else result.high

    def add_outputs(self, form: HornerForm, *, is_1d: bool) -> list[str | int]:
        """Evaluate the model into `OUTPUT_NAME`, and return the shape of that tensor."""
        values = {
            get_variable_name(key): self.add_variable(variable)
            for key, variable in form.variables.items()
        }
        roots = form.roots
        if form.link is Link.LOGISTIC:
            # The first of two classes has the score 0.
            roots = [HornerNode(ZERO, {}), *roots]
        scores = [self.add_polynomial(root, values) for root in roots]
        output = self.add_node("Concat", *scores, axis=1)
        shape: list[str | int] = ["rows", len(scores)]
        if form.link is not Link.IDENTITY:
            self.add_node("Softmax", output, axis=1)
        elif is_1d:
            self.add_node("Squeeze", output, self.add_tensor(np.array([1], np.int64)))
            shape = ["rows"]
        self.nodes[-1].output[0] = OUTPUT_NAME
        return shape


def build_onnx_model(state: ModelState, *, dtype: str, has_probabilities: bool) -> Any:
    """Return an `onnx.ModelProto` that maps `X` of shape (rows, inputs) to `y`."""
    is_float32 = check_option("dtype", dtype, DTYPES) == "float32"
    onnx = import_optional("onnx", extra="onnx")
    form = build_horner_form(state, has_probabilities=has_probabilities)
    description = ""
    if is_float32:
        statistics = state.solution.column_statistics
        form = select_best_conditioned_form(form, statistics, FLOAT32_PRECISION)
        bounds = compute_error_bounds(form, statistics, FLOAT32_PRECISION)
        description = describe_error_bounds(bounds)

    is_compensated = form.needs_double_double and not is_float32
    builder = _GraphBuilder(onnx, is_float32=is_float32, is_compensated=is_compensated)
    is_1d = state.target_schema.is_1d if state.classes is None else len(form.roots) == 1
    output_shape = builder.add_outputs(form, is_1d=is_1d)
    element_type = onnx.TensorProto.FLOAT if is_float32 else onnx.TensorProto.DOUBLE
    input_shape = ["rows", state.schema.column_count]
    graph = onnx.helper.make_graph(
        builder.nodes,
        "polynomial",
        inputs=[onnx.helper.make_tensor_value_info(INPUT_NAME, element_type, input_shape)],
        outputs=[onnx.helper.make_tensor_value_info(OUTPUT_NAME, element_type, output_shape)],
        initializer=builder.initializers,
    )
    model = onnx.helper.make_model(
        graph,
        producer_name="polyreg",
        doc_string=description,
        ir_version=IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid("", OPSET_VERSION)],
    )
    metadata = {"input_names": json.dumps(state.schema.get_display_names())}
    if state.classes is not None:
        metadata["classes"] = json.dumps([str(label) for label in state.classes])
    onnx.helper.set_model_props(model, metadata)
    return model
