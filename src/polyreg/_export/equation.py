"""A fitted polynomial as Python or LaTeX text."""

import keyword
import unicodedata
from collections import Counter

from .._basis.monomial import Monomial
from .._data.columns import InputSchema
from .._results.state import ModelState
from .._utils.text import escape_control_characters
from .._utils.validation import check_integer, check_option
from .expression import (
    FLOAT64_DIGITS,
    build_expression,
    build_rounded_expression,
    find_evaluation_error,
)

# CPython's compiler overflows its stack on a flat sum of a few thousand terms, so longer sums are
# split into parenthesized groups of this size.
TERM_GROUP_SIZE = 400
TIME_UNITS = {"date": "seconds since 1970-01-01 UTC", "duration": "seconds"}
LATEX_ESCAPES = {ord(character): "\\" + character for character in "#$%&_{}"} | {
    ord("\\"): r"\textbackslash{}",
    ord("^"): r"\textasciicircum{}",
    ord("~"): r"\textasciitilde{}",
    ord("<"): r"\textless{}",
    ord(">"): r"\textgreater{}",
    ord("|"): r"\textbar{}",
}


def format_equation(state: ModelState, digits: int | None, style: str) -> str:
    """Return the polynomial as text, one line for each target."""
    is_latex = check_option("style", style, ("python", "latex")) == "latex"
    if digits is None:
        expression = build_expression(state)
    else:
        digits = min(check_integer("digits", digits, minimum=1), FLOAT64_DIGITS)
        expression = build_rounded_expression(state, digits)
    syntax: _Syntax = _LatexSyntax()
    if not is_latex:
        # Rounded text is mainly read, so it has float literals only if the fitted rows need them.
        has_integers = any(
            column_type.is_integer for column_type in state.schema.column_types or ()
        )
        syntax = _PythonSyntax(use_float_literals=digits is None or has_integers)

    target_count = len(expression.coefficients)
    target_symbols = ["y"]
    if target_count > 1:
        target_symbols = [syntax.format_indexed_symbol("y", index) for index in range(target_count)]
    input_symbols = _format_input_symbols(state.schema, target_symbols, syntax)
    notes = _describe_time_inputs(state.schema, input_symbols)
    error = find_evaluation_error(state, expression, digits)
    if error:
        notes.append(f"the terms cancel, so float64 may err by {error:.1g}: use to_code('python')")
    for index, shift in enumerate(expression.origin.tolist()):
        if shift:
            sign = "-" if shift > 0 else "+"
            number = syntax.format_number(abs(shift))
            input_symbols[index] = f"({input_symbols[index]} {sign} {number})"

    terms = expression.terms
    lines = []
    for target, coefficients in zip(target_symbols, expression.coefficients.tolist(), strict=True):
        signed_terms = []
        for column_index in (terms.constant_index, *terms.column_indices.tolist()):
            value = coefficients[column_index]
            if value:
                monomial = terms.monomials[column_index]
                signed_terms.append(_format_term(value, monomial, input_symbols, syntax))
        lines.append(f"{target} = {syntax.format_sum(signed_terms)}")
    text = syntax.line_separator.join(lines)
    return f"{text}  # {', '.join(notes)}" if notes and not is_latex else text


def _describe_time_inputs(schema: InputSchema, input_symbols: list[str]) -> list[str]:
    """State the unit in which the equation takes each date or duration."""
    kinds = (schema.get_column_type(index).kind for index in range(schema.column_count))
    return [
        f"{symbol} in {TIME_UNITS[kind]}"
        for symbol, kind in zip(input_symbols, kinds, strict=True)
        if kind in TIME_UNITS
    ]


class _PythonSyntax:
    """The notation of executable Python.

    Float literals promote an integer array to float64 in the first operation on it, so that no
    power, product or difference can overflow.
    """

    multiplication = "*"
    line_separator = "\n"

    def __init__(self, *, use_float_literals: bool) -> None:
        self.use_float_literals = use_float_literals

    def format_number(self, value: float) -> str:
        return repr(value) if self.use_float_literals else repr(value).removesuffix(".0")

    def format_power(self, symbol: str, exponent: int) -> str:
        is_shifted = symbol.startswith("(")  # and so already promoted
        return f"{symbol}**{exponent if is_shifted else self.format_number(float(exponent))}"

    def format_indexed_symbol(self, letter: str, index: int) -> str:
        return f"{letter}{index}"

    def format_names(self, names: tuple[str, ...], target_symbols: list[str]) -> list[str]:
        """Write each name as a variable if that is valid, and otherwise as ``X['name']``."""
        # The last target is assigned after every use of the inputs, so its name is free.
        reserved_names = {*target_symbols[:-1], "__debug__"}
        if not all(_is_variable_name(name, reserved_names) for name in names):
            reserved_names.add("X")
        return [
            name if _is_variable_name(name, reserved_names) else f"X[{name!r}]" for name in names
        ]

    def format_sum(self, signed_terms: list[str]) -> str:
        while len(signed_terms) > 2 * TERM_GROUP_SIZE:
            signed_terms = [
                f"+ ({_join_terms(signed_terms[start : start + TERM_GROUP_SIZE])})"
                for start in range(0, len(signed_terms), TERM_GROUP_SIZE)
            ]
        return _join_terms(signed_terms)


class _LatexSyntax:
    """The notation of LaTeX's math mode."""

    multiplication = r"\,"
    line_separator = " \\\\\n"

    def format_number(self, value: float) -> str:
        text = repr(value).removesuffix(".0")
        mantissa, _, exponent = text.partition("e")
        return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else text

    def format_power(self, symbol: str, exponent: int) -> str:
        return f"{symbol}^{{{exponent}}}"

    def format_indexed_symbol(self, letter: str, index: int) -> str:
        return f"{letter}_{{{index}}}"

    def format_names(self, names: tuple[str, ...], target_symbols: list[str]) -> list[str]:
        return [
            rf"\text{{{escape_control_characters(name).translate(LATEX_ESCAPES)}}}"
            for name in names
        ]

    def format_sum(self, signed_terms: list[str]) -> str:
        return _join_terms(signed_terms)


_Syntax = _PythonSyntax | _LatexSyntax


def _is_variable_name(name: str, reserved_names: set[str]) -> bool:
    """Return whether Python reads `name` as exactly that variable."""
    return (
        name.isidentifier()
        and not keyword.iskeyword(name)
        and unicodedata.normalize("NFKC", name) == name
        and name not in reserved_names
    )


def _format_input_symbols(
    schema: InputSchema, target_symbols: list[str], syntax: _Syntax
) -> list[str]:
    """Return the inputs' names if they are distinct strings, and otherwise x0, x1, ..."""
    names = schema.names
    if names is None or len(set(names)) < len(names):
        return [syntax.format_indexed_symbol("x", index) for index in range(schema.column_count)]
    return syntax.format_names(names, target_symbols)


def _format_term(
    coefficient: float, monomial: Monomial, input_symbols: list[str], syntax: _Syntax
) -> str:
    """Return a term with its sign in front, such as ``- 0.5*x0**2``."""
    factors = [syntax.format_number(abs(coefficient))]
    for input_index, exponent in Counter(monomial).items():
        symbol = input_symbols[input_index]
        factors.append(syntax.format_power(symbol, exponent) if exponent > 1 else symbol)
    return f"{'-' if coefficient < 0 else '+'} {syntax.multiplication.join(factors)}"


def _join_terms(signed_terms: list[str]) -> str:
    """Join terms into a sum, in which the first sign is unary."""
    text = " ".join(signed_terms) or "+ 0"
    return text[2:] if text[0] == "+" else "-" + text[2:]
