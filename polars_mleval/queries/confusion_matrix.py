"""The table of true against predicted classes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.estimates import Measurement
from polars_mleval.engine.estimation import estimate
from polars_mleval.engine.job import Request
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.columns import WIDE_INTEGER, IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.labels import MAX_DENSE_CLASSES, check_class_count
from polars_mleval.inputs.numbers import is_text
from polars_mleval.inputs.options import Label, Options
from polars_mleval.inputs.outputs import Result
from polars_mleval.inputs.roles import LABELS
from polars_mleval.inputs.source import FrameT, Source
from polars_mleval.kernels.segments import tally
from polars_mleval.metrics.confusion_tables import Tables
from polars_mleval.metrics.labels import ACCURACY
from polars_mleval.metrics.table_cells import PAIR
from polars_mleval.queries.results import count_columns, floats

_MOST_CELLS = 50_000_000


@with_shared_parameters
def confusion_matrix(
    frame: FrameT,
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    by: IntoColumns = None,
    positive: Label | None = None,
    threshold: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> FrameT:
    """Count the rows of each pair of a true and a predicted class.

    Parameters
    ----------
    predicted : str or Expr
        The predicted labels, or with `threshold` the positive class's score.
    frame, truth, by, positive, threshold, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    DataFrame or LazyFrame
        One row per group and pair of classes, zeros too: `truth`, `predicted`, `n`, and
        `proportion` of the group's total. With `weight`, `n` is a sum of weights.

    Examples
    --------
    >>> scored = ml.datasets.pima_predictions()
    >>> scored.mleval.confusion_matrix("observed", "predicted")["n"].to_list()
    [44, 8, 10, 16]
    """
    source = Source(frame, by)
    options = Options(positive, threshold=threshold)
    inputs = source.inputs(LABELS, truth, predicted, options, weight=weight, count=count)
    label_type = _label_type(inputs)
    schema = {
        **dict.fromkeys(PAIR, label_type),
        **count_columns(inputs, "n"),
        **floats("proportion"),
    }

    def present(measurements: Sequence[Measurement]) -> Result:
        tables: Tables = measurements[0].estimates[0].summary
        cells, groups = tables.cells, len(tables.total)
        width = len(cells.classes.labels)
        check_class_count(cells.classes.columns[0].name, width, MAX_DENSE_CLASSES)
        if groups * width**2 > _MOST_CELLS:
            raise MlevalError(
                f"{groups:,} groups of {width:,} classes make more than {_MOST_CELLS:,} cells. "
                "Use `group_by(...).len()`, which leaves out the zeros."
            )
        places = (cells.groups.ids * width + cells.truth) * width + cells.predicted
        n = tally(places, tables.mass, groups * width**2)
        group, *codes = np.indices((groups, width, width)).reshape(3, -1)
        names = pl.Series(
            cells.classes.labels, dtype=pl.String if is_text(label_type) else WIDE_INTEGER
        )
        columns = {role: names.gather(code) for role, code in zip(PAIR, codes, strict=True)}
        return Result({**columns, "n": n, "proportion": n / tables.total[group]}, group)

    result = estimate(source, [Request(ACCURACY, [inputs])], Plan(), present, schema, contrasts=())
    return source.deliver(result, schema, frame)


def _label_type(inputs: Inputs) -> pl.DataType:
    """A type that holds the labels of both columns."""
    types = [column.dtype for column in inputs.label_columns.values()]
    if inputs.options.threshold is not None:
        return pl.String()
    if types[0] == types[1] and (types[0].is_integer() or types[0] in (pl.Boolean, pl.Enum)):
        return types[0]
    return pl.String() if any(map(is_text, types)) else pl.Int64()
