"""A fitted model as a C or Python function, in straight-line statements."""

import json
import keyword
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from .compensated import MULTIPLY_ADD_OPERATIONS, SPLITTER
from .horner_form import (
    ZERO,
    Constant,
    HornerForm,
    Link,
    MultiplyAdd,
    Variable,
    get_value_operand,
    get_variable_name,
    iter_statements,
)

INDENT = "    "
C_KEYWORDS = (
    "alignas alignof asm auto bool break case char const constexpr continue default do double "
    "else enum extern false float for goto if inline int long nullptr register restrict return "
    "short signed sizeof static static_assert struct switch thread_local true typedef typeof "
    "union unsigned void volatile while"
)
# The generated code calls these, so the function cannot have their names.
C_LIBRARY_NAMES = "main exp expf fmax fmaxf"
PYTHON_LIBRARY_NAMES = "math float max sum tuple"


def quote_for_comment(text: str) -> str:
    """Return `text` as an ASCII string literal, which cannot end or continue a line comment."""
    return json.dumps(text)


class _FunctionWriter(ABC):
    """The statements that C and Python share. Subclasses provide the syntax."""

    comment_prefix: str
    reserved_names: tuple[str, ...]

    def __init__(self, form: HornerForm, name: Any, *, is_compensated: bool) -> None:
        is_identifier = isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)
        if not is_identifier or name in self.reserved_names:
            raise ValueError(
                f"name must be an ASCII identifier that starts with a letter and is not reserved "
                f"in the language, not {name!r}"
            )
        self.form = form
        self.name = name
        self.is_compensated = is_compensated
        self.score_names = [f"y{index}" for index in range(len(form.roots))]

    @abstractmethod
    def format_input(self, input_index: int) -> str:
        """Return the expression that reads an input."""

    @abstractmethod
    def format_pair(self, high: str, low: str) -> str:
        """Return the expression of a double-double value."""

    @abstractmethod
    def format_pair_sum(self, pair_name: str) -> str:
        """Return the expression that rounds a double-double variable to float64."""

    @abstractmethod
    def format_assignment(self, target: str, expression: str, *, is_pair: bool = False) -> str:
        """Return an assignment statement."""

    @abstractmethod
    def iter_definition_lines(self) -> Iterator[str]:
        """Yield the imports, the helper function if needed, and the function itself."""

    def format_number(self, value: float) -> str:
        """Return the shortest literal that reads back as `value`."""
        return repr(value)

    def write(self, comment_lines: list[str]) -> str:
        """Return the whole source file."""
        comments = [f"{self.comment_prefix} {line}" for line in comment_lines]
        return "\n".join([*comments, *self.iter_definition_lines(), ""])

    def iter_score_statements(self) -> Iterator[str]:
        """Yield statements that leave the value of each polynomial in its `score_names` entry."""
        for key, variable in self.form.variables.items():
            expression = self._format_variable(variable)
            target = get_variable_name(key)
            yield self.format_assignment(target, expression, is_pair=self.is_compensated)
        for score_name, root in zip(self.score_names, self.form.roots, strict=True):
            target = "h0" if self.is_compensated else score_name
            for statement in iter_statements(root, target):
                expression = self._format_multiply_add(statement)
                yield self.format_assignment(
                    statement.target, expression, is_pair=self.is_compensated
                )
            value = get_value_operand(root, target)
            if isinstance(value, Constant):
                yield self.format_assignment(score_name, self.format_number(value.high))
            elif self.is_compensated:
                yield self.format_assignment(score_name, self.format_pair_sum(value))

    def _format_variable(self, variable: Variable) -> str:
        text = self.format_input(variable.input_index)
        scale = self.format_number(variable.scale)
        if self.is_compensated:
            # Scaling by a power of two is exact, and the helper subtracts without rounding.
            scaled_input = self.format_pair(f"{text} * {scale}", "0.0")
            offset = Constant(-variable.origin * variable.scale)
            return self._format_multiply_add(MultiplyAdd("", offset, scaled_input, Constant(1.0)))
        if variable.origin:
            sign = "-" if variable.origin > 0 else "+"
            text = f"({text} {sign} {self.format_number(abs(variable.origin))})"
        return f"{text} * {scale}"

    def _format_operand(self, operand: str | Constant) -> str:
        if isinstance(operand, str):
            return operand
        high = self.format_number(operand.high)
        if self.is_compensated:
            return self.format_pair(high, self.format_number(operand.low))
        return high

    def _format_multiply_add(self, statement: MultiplyAdd) -> str:
        addend = self._format_operand(statement.addend)
        multiplicand = self._format_operand(statement.multiplicand)
        if self.is_compensated:
            return f"{self.name}_multiply_add({statement.factor}, {multiplicand}, {addend})"
        product = f"{statement.factor} * {multiplicand}"
        return product if statement.addend == ZERO else f"{addend} + {product}"


class PythonWriter(_FunctionWriter):
    """Writes `def name(x)`, which needs only the standard library."""

    comment_prefix = "#"
    reserved_names = (*keyword.kwlist, *PYTHON_LIBRARY_NAMES.split())

    def format_input(self, input_index: int) -> str:
        # Without float(), a NumPy float32 would keep its precision through the whole function.
        return f"float(x[{input_index}])"

    def format_pair(self, high: str, low: str) -> str:
        return f"({high}, {low})"

    def format_pair_sum(self, pair_name: str) -> str:
        return f"sum({pair_name})"

    def format_assignment(self, target: str, expression: str, *, is_pair: bool = False) -> str:
        return f"{target} = {expression}"

    def iter_definition_lines(self) -> Iterator[str]:
        if self.form.link is not Link.IDENTITY:
            yield "import math"
        if self.is_compensated:
            yield f"\n\ndef {self.name}_multiply_add(a, b, c):"
            yield from (INDENT + line for line in self._iter_helper_statements())
        yield f"\n\ndef {self.name}(x):"
        yield from (INDENT + line for line in self.iter_score_statements())
        yield from (INDENT + line for line in self._iter_return_statements())

    def _iter_helper_statements(self) -> Iterator[str]:
        yield '"""Return a * b + c in double-double arithmetic."""'
        yield f"splitter = {SPLITTER!r}"
        for argument in "abc":
            yield f"{argument}_high, {argument}_low = {argument}"
        for target, left, operator, right in MULTIPLY_ADD_OPERATIONS:
            yield f"{target} = {left} {operator} {right}"
        yield "return result_high, result_low"

    def _iter_return_statements(self) -> Iterator[str]:
        scores = ", ".join(self.score_names)
        if self.form.link is Link.IDENTITY:
            yield f"return {scores}"
        elif self.form.link is Link.LOGISTIC:
            yield "odds = math.exp(y0 if y0 < 0 else -y0)"
            yield "return (odds if y0 < 0 else 1.0) / (1.0 + odds)"
        else:
            yield f"scores = ({scores})"
            yield "max_score = max(scores)"
            yield "weights = [math.exp(score - max_score) for score in scores]"
            yield "total = sum(weights)"
            yield "return tuple(weight / total for weight in weights)"


class CWriter(_FunctionWriter):
    """Writes a C99 function: `double name(const double *x)`, or `void name(x, y)` for several."""

    comment_prefix = "//"
    reserved_names = (*C_KEYWORDS.split(), *C_LIBRARY_NAMES.split())

    def __init__(
        self, form: HornerForm, name: Any, *, is_compensated: bool, is_float32: bool
    ) -> None:
        super().__init__(form, name, is_compensated=is_compensated)
        self.is_float32 = is_float32
        self.real_type = "float" if is_float32 else "double"
        self.pair_type = f"{name}_pair"
        self.declared_names: set[str] = set()

    def format_number(self, value: float) -> str:
        return f"{convert_to_float32(value)!s}f" if self.is_float32 else repr(value)

    def format_input(self, input_index: int) -> str:
        return f"x[{input_index}]"

    def format_pair(self, high: str, low: str) -> str:
        return f"({self.pair_type}){{{high}, {low}}}"

    def format_pair_sum(self, pair_name: str) -> str:
        return f"{pair_name}.high + {pair_name}.low"

    def format_assignment(self, target: str, expression: str, *, is_pair: bool = False) -> str:
        if target in self.declared_names:
            return f"{target} = {expression};"
        self.declared_names.add(target)
        return f"{self.pair_type if is_pair else self.real_type} {target} = {expression};"

    def iter_definition_lines(self) -> Iterator[str]:
        if self.form.link is not Link.IDENTITY:
            yield "#include <math.h>"
        if self.is_compensated:
            pair = self.pair_type
            yield f"\ntypedef struct {{ double high, low; }} {pair};"
            yield "\n// a * b + c in double-double. volatile keeps the compiler from fusing steps."
            yield f"static {pair} {self.name}_multiply_add({pair} a, {pair} b, {pair} c)\n{{"
            yield from (INDENT + line for line in self._iter_helper_statements())
            yield "}"
        real = self.real_type
        if len(self.score_names) == 1:
            yield f"\n{real} {self.name}(const {real} *x)\n{{"
        else:
            yield f"\nvoid {self.name}(const {real} *x, {real} *y)\n{{"
        if not self.form.variables:
            yield INDENT + "(void)x;"
        yield from (INDENT + line for line in self.iter_score_statements())
        yield from (INDENT + line for line in self._iter_return_statements())
        yield "}"

    def _iter_helper_statements(self) -> Iterator[str]:
        yield f"const double splitter = {SPLITTER!r};"
        for argument in "abc":
            yield f"const double {argument}_high = {argument}.high;"
            yield f"const double {argument}_low = {argument}.low;"
        declared_names = set()
        for target, left, operator, right in MULTIPLY_ADD_OPERATIONS:
            declaration = "" if target in declared_names else "volatile double "
            declared_names.add(target)
            yield f"{declaration}{target} = {left} {operator} {right};"
        yield f"return {self.format_pair('result_high', 'result_low')};"

    def _iter_return_statements(self) -> Iterator[str]:
        suffix = "f" if self.is_float32 else ""
        if self.form.link is Link.LOGISTIC:
            yield self.format_assignment("odds", f"exp{suffix}(y0 < 0 ? y0 : -y0)")
            yield "return (y0 < 0 ? odds : 1) / (1 + odds);"
        elif self.form.link is Link.SOFTMAX:
            yield self.format_assignment("max_score", "y0")
            for score in self.score_names[1:]:
                yield f"max_score = fmax{suffix}(max_score, {score});"
            for score in self.score_names:
                yield f"{score} = exp{suffix}({score} - max_score);"
            yield self.format_assignment("total", " + ".join(self.score_names))
            for index, score in enumerate(self.score_names):
                yield f"y[{index}] = {score} / total;"
        elif len(self.score_names) == 1:
            yield "return y0;"
        else:
            for index, score in enumerate(self.score_names):
                yield f"y[{index}] = {score};"


def convert_to_float32(value: float) -> np.float32:
    """Round a constant to float32, or raise ValueError if it is beyond the range of float32."""
    with np.errstate(over="ignore", under="ignore"):
        rounded = np.float32(value)
    if not np.isfinite(rounded):
        raise ValueError(
            f"the constant {value:g} overflows float32: rescale the data, or use dtype='float64'"
        )
    return rounded
