"""The forms in which an estimator can be given its predictors.

Each form is learnt from the training rows, and then converts any rows alike. Nulls stay nulls.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_mleval.formula.design import Design
from polars_mleval.formula.parsing import Formula
from polars_mleval.formula.predictors import Predictor
from polars_mleval.formula.transforms import Transform
from polars_mleval.inputs.columns import named
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.labels import check_spelling, declared_labels
from polars_mleval.inputs.numbers import is_text
from polars_mleval.kernels.segments import Array
from polars_mleval.validation.learners import Problem, values_of

Converter: TypeAlias = Callable[[pl.DataFrame], Any]
Form: TypeAlias = Callable[[Problem], Converter]

# LightGBM and XGBoost refuse these in a column's name.
_RESERVED_BY_BOOSTERS = re.compile(r'[\[\]{}<":,\s]')


def names_only_columns(formula: Formula) -> bool:
    return all(len(term) == 1 and term[0].code is None for term in formula.terms)


def polars_table(problem: Problem) -> Converter:
    """The user's own columns."""
    if not names_only_columns(problem.formula):
        raise MlevalError(
            "A pipeline that codes its own columns gets them as they are, so the formula can "
            "only name them. Put transforms and interactions in the pipeline."
        )
    names = problem.formula.predictor_columns
    return lambda rows: pl.DataFrame([rows[name] for name in names])


def pandas_table(problem: Problem) -> Converter:
    import pandas as pd

    def column(values: pl.Series) -> Any:
        # Polars' own `to_pandas` needs pyarrow, and marks missing text as None, not as NaN.
        if isinstance(values.dtype, pl.Enum):
            return pd.Categorical(values.to_numpy(), list(values.dtype.categories))
        if is_text(values.dtype):
            text = np.where(values.is_null().to_numpy(), np.nan, values.to_numpy())
            return pd.Categorical(text) if values.dtype == pl.Categorical else text
        if values.dtype.is_decimal() or (values.dtype == pl.Boolean and values.has_nulls()):
            return values.cast(pl.Float64).to_numpy()
        return values.to_list() if values.dtype.is_nested() else values.to_numpy()

    table = polars_table(problem)
    return lambda rows: pd.DataFrame({own.name: column(own.alias("")) for own in table(rows)})


def records(problem: Problem) -> Converter:
    """A dict for each row, which leaves out what is missing."""
    table = polars_table(problem)
    return lambda rows: [
        {name: value for name, value in row.items() if value is not None}
        for row in table(rows).iter_rows(named=True)
    ]


def has_text(problem: Problem) -> bool:
    return any(map(is_text, problem.rows.dtypes))


def has_one_text(problem: Problem) -> bool:
    return len(problem.formula.predictor_columns) == 1 and has_text(problem)


def documents(problem: Problem) -> Converter:
    """One column of text, in which a missing document is an empty one."""
    import pandas as pd

    if not has_one_text(problem):
        raise MlevalError(
            'A vectorizer takes one column of text, as in "y ~ review". To use other columns '
            "too, put it in a ColumnTransformer."
        )
    table = polars_table(problem)
    return lambda rows: pd.Series(
        table(rows).to_series().alias("").cast(pl.String).fill_null("").to_numpy()
    )


def indicator_matrix(problem: Problem) -> Converter:
    """Numbers, with a column for each level. A level that is new or missing is none of them."""
    return _matrix_of(_design(problem))


def indicator_table(problem: Problem) -> Converter:
    """The same matrix with the names of its columns."""
    import pandas as pd

    design = _design(problem)
    matrix, names = _matrix_of(design), _distinct(design.names)
    return lambda rows: pd.DataFrame(matrix(rows), columns=names, copy=False)


def contrast_table(problem: Problem) -> Converter:
    """Without each predictor's first level, for an estimator that needs independent columns."""
    import pandas as pd

    design = replace(_design(problem), intercept=True, one_hot=False)
    matrix, names = _matrix_of(design), _distinct(design.names[1:])
    return lambda rows: pd.DataFrame(matrix(rows)[:, 1:], columns=names)


def category_table(problem: Problem) -> Converter:
    """Numbers and categories, one column for each. A level that is new counts as missing."""
    import pandas as pd

    if any(len(term) > 1 for term in problem.formula.terms):
        return indicator_table(problem)
    design = _design(problem)
    names = _distinct(
        [
            _own_name(predictor) + suffix
            for predictor in design.predictors
            for suffix in predictor.transform.suffixes
        ]
    )

    def table(rows: pl.DataFrame) -> Any:
        columns: list[Any] = []
        for predictor, values in zip(design.predictors, encoded(design, rows), strict=True):
            if predictor.levels is None:
                columns.extend(values.reshape(len(rows), -1).T)
            else:
                columns.append(pd.Categorical.from_codes(values, predictor.level_names))
        return pd.DataFrame(dict(zip(names, columns, strict=True)))

    return table


def with_plain_names(table: Any) -> Any:
    """A pandas table under names that the boosters accept."""
    plain = [_RESERVED_BY_BOOSTERS.sub("_", name) for name in table.columns]
    return table.set_axis(_distinct(plain), axis=1)


def encoded(design: Design, rows: pl.DataFrame) -> list[Array]:
    """Each predictor's numbers or level codes. The code of a null or of a new level is -1."""
    values, schema = [], rows.schema
    # Most predictors are columns that need no query.
    exprs = {
        str(place): predictor.expr(schema)
        for place, predictor in enumerate(design.predictors)
        if not _is_ready(predictor, schema)
    }
    computed = rows.select(**exprs).to_dict() if exprs else {}
    for place, predictor in enumerate(design.predictors):
        column = computed.get(str(place), values_of(rows, predictor.transform.variable.columns[0]))
        if predictor.levels is None and not column.dtype.is_nested():
            column = column if column.dtype == pl.Float64 else column.cast(pl.Float64)
        own = predictor.encode(column, strict=False)
        if predictor.levels is not None and is_text(column.dtype) and own.min(initial=0) < 0:
            _check_not_respelt(predictor, column.filter(own < 0))
        values.append(own)
    return values


def _is_ready(predictor: Predictor, schema: pl.Schema) -> bool:
    variable = predictor.transform.variable
    return variable.code is None and (
        predictor.is_categorical or schema[variable.columns[0]].is_numeric()
    )


def _check_not_respelt(predictor: Predictor, unseen: pl.Series) -> None:
    known = predictor.level_names
    new = unseen.drop_nulls().unique().cast(pl.String).sort().to_list()
    trusted = [*known, *declared_labels([unseen.dtype])]
    check_spelling(shown(predictor.name), [*known, *new], trusted)


def _design(problem: Problem) -> Design:
    """Each predictor is learnt from all the rows that have it, whatever else they lack."""
    formula, rows, schema = problem.formula, problem.rows, problem.rows.schema
    predictors: list[Predictor] = []
    places = {}
    for variable in formula.predictors:
        if variable.code is None:
            predictor = Predictor(Transform.plain(variable, schema))
        else:
            known = rows.lazy().select(map(named, variable.columns)).drop_nulls()
            predictor = Predictor(Transform.learn(variable, known, schema))
        if predictor.is_categorical and predictor.transform.dtype != pl.Boolean:
            seen = rows.select(seen=predictor.expr(schema)).to_series()
            predictor = predictor.with_levels(seen, len(rows))
        places[variable] = len(predictors)
        predictors.append(predictor)
    terms = tuple(tuple(places[variable] for variable in term) for term in formula.terms)
    return Design(tuple(predictors), terms, intercept=False, one_hot=True)


def _matrix_of(design: Design) -> Converter:
    return lambda rows: np.ascontiguousarray(design.matrix(encoded(design, rows), len(rows)))


def _own_name(predictor: Predictor) -> str:
    """The column's name, also for `C(column)`."""
    variable = predictor.transform.variable
    return variable.columns[0] if variable.code is None else variable.name


def _distinct(names: Sequence[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for name in names:
        while name in distinct:
            name += "_"
        distinct[name] = None
    return list(distinct)
