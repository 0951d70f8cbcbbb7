"""Any polars frame, and any great-tables object, as a table of a report."""

from html.parser import HTMLParser
from typing import TYPE_CHECKING

import polars as pl

from polars_mleval.metrics.registry import METRICS
from polars_mleval.render import numbers
from polars_mleval.render.document import Table

if TYPE_CHECKING:
    from great_tables import GT

MOST_ROWS = 1_000
_ROWS_SHOWN = 50
_LONGEST_CELL = 300
# The columns of our own results. Any other name is the user's, and stays as it is.
_LABELS = {
    "n": "Rows",
    "n_rows": "Rows",
    "n_missing": "Rows left out",
    "df": "Degrees of freedom",
    "sum_sq": "Sum of squares",
    "mean_sq": "Mean square",
    "std_error": "Std. error",
    "p_value": "p-value",
    "p_adjusted": "Adjusted p-value",
    "low": "Lower bound",
    "high": "Upper bound",
    "auc": "AUC",
    "psi": "PSI",
    "tp": "True positives",
    "fp": "False positives",
    "fn": "False negatives",
    "tn": "True negatives",
    "rest_estimate": "Other rows",
    "baseline_estimate": "Baseline's estimate",
} | {
    name: name.replace("_", " ").capitalize()
    for name in (
        *("term", "estimate", "statistic", "note", "check", "example", "metric", "method"),
        *("model", "baseline", "difference", "verdict", "class", "bin", "threshold", "ratio"),
        *("mean_probability", "observed_rate", "no_information_rate", "net_benefit", "treat_all"),
        *("prevalence", "detection_rate", "detection_prevalence", "slice", "share", "reference"),
    )
}
_ENDINGS = {
    "_se": "std. error",
    "_low": "lower bound",
    "_high": "upper bound",
    "_p_value": "p-value",
}


def _label(column: str) -> str:
    known = {name: metric.heading for name, metric in METRICS.items()} | _LABELS
    for ending, words in _ENDINGS.items():
        if (stem := column.removesuffix(ending)) != column and stem in known:
            return f"{known[stem]}, {words}"
    return known.get(column, column)


def _cells(column: pl.Series) -> list[str]:
    values = column.to_list()
    if column.dtype.is_float():
        is_p_value = column.name.endswith(("p_value", "p_adjusted"))
        return list(map(numbers.p_value if is_p_value else numbers.aligned(values), values))
    if column.name == "metric":
        values = [_label(value) if isinstance(value, str) else value for value in values]
    texts = (numbers.DASH if value is None else str(value) for value in values)
    return [text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…" for text in texts]


def frame_table(name: str, head: pl.DataFrame, height: int) -> Table:
    """`head` holds the first rows of a frame of this height."""
    if head.width > 1 and head.get_column("note", default=pl.Series([0])).is_null().all():
        head = head.drop("note")
    columns = head.get_columns()
    rows = list(zip(*map(_cells, columns), strict=True))
    return Table(
        name,
        list(map(_label, head.columns)),
        rows[:_ROWS_SHOWN],
        [f"These are the first {len(head):,} of {height:,} rows."] if height > len(head) else [],
        [place for place, column in enumerate(columns) if place and not column.dtype.is_numeric()],
        more_rows=rows[_ROWS_SHOWN:],
    )


class _Cells(HTMLParser):
    """The text of each cell that great-tables shows, by row."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[list[str]] = []
        self.in_cell = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "tr":
            self.rows.append([])
        elif tag in ("th", "td"):
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag: str) -> None:
        self.in_cell &= tag not in ("th", "td")

    def handle_data(self, data: str) -> None:
        if self.in_cell:
            self.rows[-1][-1] += data


def styled_table(name: str, styled: "GT") -> Table:
    """A page shows it as it is. Text, Markdown and JSON get its formatted cells."""
    parser = _Cells()
    parser.feed(styled.rm_header().rm_spanners().as_raw_html())
    rows = [[" ".join(cell.split()) for cell in row] for row in parser.rows if row]
    width = max(map(len, rows))
    labels, *body = (row + [""] * (width - len(row)) for row in rows)
    return Table(name, labels, body, styled=styled)
