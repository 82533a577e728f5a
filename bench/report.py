"""Benchmark results, kept in a JSON file and rendered as Markdown."""

import json

COMPARISON_COLUMNS = (
    "Workload",
    "polyreg ms",
    "Fastest baseline",
    "Baseline ms",
    "Ratio",
    "Target",
    "polyreg MB",
    "Baseline MB",
)
MEASUREMENT_COLUMNS = ("Measurement", "Value", "Unit", "Target")


class Report:
    """Rows by name. A new row replaces the stored row of that name, and the others are kept."""

    def __init__(self, json_path, environment):
        self.json_path = json_path
        self.environment = environment
        self.stored_rows = {}
        self.new_rows = {}
        if json_path.exists():
            stored = json.loads(json_path.read_text(encoding="utf-8"))
            if stored["environment"] == environment:
                self.stored_rows = stored["rows"]

    def add_row(self, name, **fields):
        """Add a row and rewrite both files, so that an interrupted run loses nothing."""
        self.new_rows[name] = fields
        rows = self.stored_rows | self.new_rows
        document = {"environment": self.environment, "rows": rows}
        self.json_path.parent.mkdir(parents=True, exist_ok=True)
        self.json_path.write_text(json.dumps(document, indent=1), encoding="utf-8")
        self.json_path.with_suffix(".md").write_text(self.format_rows(rows), encoding="utf-8")

    def format_rows(self, rows):
        """Return one Markdown table of the comparisons and one of the measurements."""
        comparisons = [
            format_comparison(name, row) for name, row in rows.items() if "baseline" in row
        ]
        measurements = [
            format_measurement(name, row) for name, row in rows.items() if "value" in row
        ]
        sections = [
            self.environment + "\n",
            format_table(COMPARISON_COLUMNS, comparisons),
            format_table(MEASUREMENT_COLUMNS, measurements),
        ]
        return "\n".join(sections)


def format_table(column_names, rows):
    """Return a Markdown table of rows of strings."""
    separators = ["---"] * len(column_names)
    return "".join(f"| {' | '.join(row)} |\n" for row in (column_names, separators, *rows))


def format_number(value):
    """Return `value` with three significant digits, or all its integer digits; "" for None."""
    if value is None:
        return ""
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def format_target(row):
    """Return the row's target, marked if it is not met."""
    return format_number(row["target"]) + ("" if row["is_target_met"] else " missed")


def format_comparison(name, row):
    """Return the cells under `COMPARISON_COLUMNS`."""
    return [
        name,
        format_number(1e3 * row["seconds"]),
        row["baseline"],
        format_number(1e3 * row["baseline_seconds"][row["baseline"]]),
        format_number(row["ratio"]),
        format_target(row),
        format_number(row["megabytes"]),
        format_number(row["baseline_megabytes"]),
    ]


def format_measurement(name, row):
    """Return the cells under `MEASUREMENT_COLUMNS`."""
    return [name, format_number(row["value"]), row["unit"], format_target(row)]
