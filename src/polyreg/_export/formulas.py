"""A fitted model as a single SQL expression or Excel formula for each output."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate
from math import log2, modf

from .horner_form import HornerForm, HornerNode, Link, Variable

# SQLite limits the depth of an expression to 1,000, and a flat sum is as deep as it is long.
MAX_FLAT_SUM_LENGTH = 100
# exp() is finite and normal within this. Beyond it, Excel and PostgreSQL raise an error.
MAX_EXPONENT = 700

EXCEL_MAX_LENGTH = 8192
EXCEL_MAX_NESTING_DEPTH = 64
EXCEL_MAX_COLUMN_COUNT = 16_384
# Excel discards any further digits of a literal.
EXCEL_DIGIT_COUNT = 15
EXCEL_LITERAL_ERROR = 0.5 * 10.0 ** (1 - EXCEL_DIGIT_COUNT)
# From this magnitude, the fractional part of a float64 needs no more than 15 digits.
MIN_INTEGER_SPLIT = 100
EXCEL_INPUT_ROW = 2
# Excel counts dates in days, and this is 1970-01-01.
EXCEL_UNIX_EPOCH = 25_569
SECONDS_PER_DAY = 86_400
ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


class _FormulaWriter(ABC):
    """Renders the trees as nested infix expressions. Subclasses provide the operands."""

    def __init__(self, form: HornerForm) -> None:
        self.form = form

    @abstractmethod
    def format_number(self, value: float) -> str:
        """Return an operand that equals `value`."""

    @abstractmethod
    def format_input(self, input_index: int) -> str:
        """Return an operand that reads an input."""

    def format_coefficient(self, value: float) -> str:
        """Return an operand for a coefficient."""
        return self.format_number(value)

    def format_scores(self) -> list[str]:
        """Return the expression of each polynomial."""
        variables = {key: self._format_variable(item) for key, item in self.form.variables.items()}
        return [self._format_node(root, variables) for root in self.form.roots]

    def _format_variable(self, variable: Variable) -> str:
        text = self.format_input(variable.input_index)
        if variable.origin:
            sign = "-" if variable.origin > 0 else "+"
            text = f"({text}{sign}{self.format_number(abs(variable.origin))})"
        if variable.scale < 1:
            return f"({text}/{self.format_number(1 / variable.scale)})"
        if variable.scale > 1:
            return f"({text}*{self.format_number(variable.scale)})"
        return text

    def _format_node(self, node: HornerNode, variables: dict[int, str]) -> str:
        # The nested factor comes first, which needs the least stack in an LR parser like SQLite's.
        parts = []
        for key, child in node.children.items():
            inner = self._format_node(child, variables)
            parts.append(f"({inner})" if child.children else inner)
            parts[-1] += f"*{variables[key]}"
        if node.constant.high or not parts:
            parts.append(self.format_coefficient(node.constant.high))
        while len(parts) > MAX_FLAT_SUM_LENGTH:
            starts = range(0, len(parts), MAX_FLAT_SUM_LENGTH)
            groups = (parts[start : start + MAX_FLAT_SUM_LENGTH] for start in starts)
            parts = [f"({_join_sum(group)})" for group in groups]
        return _join_sum(parts)


def _join_sum(parts: list[str]) -> str:
    """Join signed operands into a sum."""
    return parts[0] + "".join(part if part[0] == "-" else f"+{part}" for part in parts[1:])


def _list_log_odds(scores: list[str], link: Link) -> list[list[str]]:
    """Return, for each probability p, the expressions d for which p = 1 / (1 + Σ exp(d))."""
    if link is Link.LOGISTIC:
        return [[f"-({scores[0]})"]]
    return [
        [f"({other})-({score})" for other in scores[:index] + scores[index + 1 :]]
        for index, score in enumerate(scores)
    ]


class SQLWriter(_FormulaWriter):
    """Writes standard SQL: a comma-separated expression for each output."""

    def __init__(self, form: HornerForm, input_names: Sequence[str]) -> None:
        super().__init__(form)
        self.input_names = input_names

    def format_number(self, value: float) -> str:
        # An exponent makes a literal approximate. Others are decimals, or even integers.
        text = repr(value)
        return text if "e" in text else f"{text.removesuffix('.0')}e0"

    def format_input(self, input_index: int) -> str:
        name = self.input_names[input_index]
        if not name or "\0" in name:
            raise ValueError(f"the column name {name!r} cannot be an SQL identifier: rename it")
        identifier = '"' + name.replace('"', '""') + '"'
        return f"CAST({identifier} AS DOUBLE PRECISION)"

    def write(self, comment_lines: list[str]) -> str:
        """Return the select list. `comment_lines` must not contain users' text."""
        expressions = self.format_scores()
        if self.form.link is not Link.IDENTITY:
            expressions = self._format_probabilities(expressions)
        comments = "".join(f"/* {line} */\n" for line in comment_lines)
        return comments + ",\n".join(f"({expression})" for expression in expressions)

    def _format_probabilities(self, scores: list[str]) -> list[str]:
        """Return scalar subqueries, in which each score is named and written once."""
        aliases = [f"score_{index}" for index in range(len(scores))]
        columns = ", ".join(
            f"{score} AS {alias}" for score, alias in zip(scores, aliases, strict=True)
        )
        limit = self.format_number(float(MAX_EXPONENT))
        queries = []
        for log_odds in _list_log_odds(aliases, self.form.link):
            odds = "+".join(
                f"EXP(CASE WHEN {value} > {limit} THEN {limit} "
                f"WHEN {value} < -{limit} THEN -{limit} ELSE {value} END)"
                for value in log_odds
            )
            queries.append(f"SELECT 1e0/(1e0+{odds}) FROM (SELECT {columns}) AS scores")
        return queries


class ExcelWriter(_FormulaWriter):
    """Writes a tab-separated formula for each output, of the cells A2, B2, ...

    Attributes
    ----------
    date_inputs, duration_inputs : set of int
        The inputs that the model counts in seconds, and Excel in days.
    use_exact_coefficients : bool
        Whether to write each coefficient as a sum of two literals, to keep all its digits.
    """

    def __init__(
        self,
        form: HornerForm,
        *,
        date_inputs: set[int],
        duration_inputs: set[int],
        use_exact_coefficients: bool,
    ) -> None:
        super().__init__(form)
        self.date_inputs = date_inputs
        self.duration_inputs = duration_inputs
        self.use_exact_coefficients = use_exact_coefficients

    def format_number(self, value: float) -> str:
        literal = _format_excel_literal(value)
        remainder = value - float(literal)
        if not remainder:
            return literal
        if value > 1 and value == 2.0 ** int(log2(value)):
            return f"2^{log2(value):.0f}"
        if MIN_INTEGER_SPLIT <= abs(value) < 10**EXCEL_DIGIT_COUNT:
            # The large part is exact, in whatever precision the spreadsheet parses it.
            fraction, integer = modf(value)
            parts = [_format_excel_literal(integer), _format_excel_literal(fraction)]
        else:
            parts = [literal, f"{remainder:.2E}"]
        return f"({_join_sum(parts)})"

    def format_coefficient(self, value: float) -> str:
        if self.use_exact_coefficients:
            return self.format_number(value)
        return _format_excel_literal(value)

    def format_input(self, input_index: int) -> str:
        if input_index >= EXCEL_MAX_COLUMN_COUNT:
            raise ValueError(
                f"input {input_index} is beyond Excel's {EXCEL_MAX_COLUMN_COUNT:,} columns"
            )
        cell = f"{_format_column_letters(input_index)}{EXCEL_INPUT_ROW}"
        if input_index in self.date_inputs:
            return f"(({cell}-{EXCEL_UNIX_EPOCH})*{SECONDS_PER_DAY})"
        if input_index in self.duration_inputs:
            return f"({cell}*{SECONDS_PER_DAY})"
        return cell

    def write(self, comment_lines: list[str]) -> str:
        """Return the formulas. `comment_lines` must not contain users' text."""
        expressions = self.format_scores()
        if self.form.link is not Link.IDENTITY:
            _check_excel_limits("".join(expressions))
            expressions = [
                self._format_probability(log_odds)
                for log_odds in _list_log_odds(expressions, self.form.link)
            ]
        # N() of a text is 0, which is the only way to put a comment in a formula.
        comments = "".join(f'+N("{line}")' for line in comment_lines)
        formulas = [f"={expression}{comments}" for expression in expressions]
        for formula in formulas:
            _check_excel_limits(formula)
        return "\t".join(formulas)

    def _format_probability(self, log_odds: list[str]) -> str:
        odds = (f"EXP(MEDIAN(-{MAX_EXPONENT},{value},{MAX_EXPONENT}))" for value in log_odds)
        return f"1/(1+{'+'.join(odds)})"


def _format_excel_literal(value: float) -> str:
    return f"{value:.{EXCEL_DIGIT_COUNT}G}"


def _format_column_letters(index: int) -> str:
    """Return the letters of a zero-based column index: A, ..., Z, AA, ..."""
    quotient, remainder = divmod(index, len(ALPHABET))
    return (_format_column_letters(quotient - 1) if quotient else "") + ALPHABET[remainder]


def _check_excel_limits(formula: str) -> None:
    """Raise ValueError if Excel would reject `formula` for its length or its nesting."""
    advice = "fit fewer terms or a lower degree, or export to another language"
    if len(formula) > EXCEL_MAX_LENGTH:
        raise ValueError(
            f"the formula needs at least {len(formula):,} characters, and Excel allows "
            f"{EXCEL_MAX_LENGTH:,}: {advice}"
        )
    depth = max(accumulate((character == "(") - (character == ")") for character in formula))
    if depth > EXCEL_MAX_NESTING_DEPTH:
        raise ValueError(
            f"the formula is nested {depth} levels deep, and Excel allows "
            f"{EXCEL_MAX_NESTING_DEPTH}: {advice}"
        )
