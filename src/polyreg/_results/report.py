"""The text, HTML and data-frame forms that the statistical reports share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from .._data.columns import TargetSchema
from .._utils.arrays import Array
from .._utils.optional_imports import import_optional
from .._utils.text import escape_control_characters


class ReportTable(NamedTuple):
    """Formatted cells, whose first column holds labels, and the lines of text below them.

    A row may have fewer cells than the header. Its last cell then runs on to the right.
    """

    header: list[str]
    rows: list[list[str]]
    footer: list[str]


class Report(ABC):
    """A result that prints as one table for each target, in a terminal and in a notebook.

    Attributes
    ----------
    targets : list
        The column labels of `y` or, if it had none, the column indices.
    """

    def __init__(self, target_schema: TargetSchema) -> None:
        self._target_schema = target_schema
        self.targets = list(target_schema.labels or range(target_schema.column_count))

    @abstractmethod
    def _make_table(self, index: tuple[int, ...]) -> ReportTable:
        """Return the table of one target. `index` selects that target from an attribute."""

    def _squeeze(self, values: Array) -> Any:
        """Copy an array with a leading axis of targets, without that axis if `y` was 1-D."""
        return self._target_schema.squeeze_target_axis(values.copy())

    def _make_frame(self, index_name: str, labels: Sequence[Any], columns: dict[str, Any]) -> Any:
        """Return a pandas table of attributes, indexed also by target if `y` was 2-D."""
        pandas = import_optional("pandas", extra="pandas")
        index = pandas.Index(labels, name=index_name)
        shape = (len(self.targets), len(index))
        if not self._target_schema.is_1d:
            targets = pandas.Index(self.targets, tupleize_cols=False)
            index = pandas.MultiIndex.from_product([targets, index], names=["target", index_name])
        data = {name: np.broadcast_to(values, shape).flatten() for name, values in columns.items()}
        return pandas.DataFrame(data, index=index)

    def _make_titled_tables(self) -> list[tuple[list[str], ReportTable]]:
        """Return each target's table, with a title line unless the only target is unnamed."""
        schema = self._target_schema
        has_titles = schema.names is not None or schema.column_count > 1
        return [
            (
                [f"target {target}"] if has_titles else [],
                self._make_table(() if schema.is_1d else (index,)),
            )
            for index, target in enumerate(self.targets)
        ]

    def __repr__(self) -> str:
        return "\n\n".join(_format_text(*entry) for entry in self._make_titled_tables())

    def _repr_html_(self) -> str:
        return "".join(_format_html(*entry) for entry in self._make_titled_tables())


def _format_text(title: list[str], table: ReportTable) -> str:
    """Align the labels to the left and the other columns to the right."""
    rows = [list(map(escape_control_characters, row)) for row in (table.header, *table.rows)]
    full_rows = [row for row in rows if len(row) == len(table.header)]
    label_width = max(len(row[0]) for row in rows)
    _, *widths = (max(map(len, column)) for column in zip(*full_rows, strict=True))
    header, *lines = (
        "  ".join([row[0].ljust(label_width), *map(str.rjust, row[1:], widths)]).rstrip()
        for row in rows
    )
    lines = [*map(escape_control_characters, title), header, "-" * len(header), *lines]
    if table.footer:
        lines += ["", *map(escape_control_characters, table.footer)]
    return "\n".join(lines)


def _format_html(title: list[str], table: ReportTable) -> str:
    caption = "".join(f"<caption>{_escape_html(line)}</caption>" for line in title)
    header = _format_html_row(table.header, "th", len(table.header))
    body = "".join(_format_html_row(row, "td", len(table.header)) for row in table.rows)
    # The classes keep notebooks from reading dollar signs in names as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table>{caption}<thead>{header}</thead><tbody>{body}</tbody></table>"
        f"<p>{'<br>'.join(map(_escape_html, table.footer))}</p></div>"
    )


def _format_html_row(cells: list[str], tag: str, column_count: int) -> str:
    attributes = [""] * len(cells)
    if len(cells) < column_count:
        attributes[-1] = f' colspan="{column_count - len(cells) + 1}" style="text-align: left"'
    elements = (
        f"<{tag}{attribute}>{_escape_html(cell)}</{tag}>"
        for cell, attribute in zip(cells, attributes, strict=True)
    )
    return f"<tr>{''.join(elements)}</tr>"


def _escape_html(text: str) -> str:
    return escape(escape_control_characters(text))
