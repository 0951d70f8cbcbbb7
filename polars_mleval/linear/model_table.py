"""Several fitted models side by side."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from polars_mleval.formula.design import Design
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.linear.anova import same_rows
from polars_mleval.linear.result import LinearModel
from polars_mleval.linear.tables import STATISTICS, shown_statistics, statistic
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Section, Table
from polars_mleval.render.summary import Summary

_OBSTACLES = {
    "rows": "The models differ in their rows, response or family, so their AIC and BIC cannot be "
    "compared.",
    "errors": "AIC and BIC assume that classical errors hold. With weights, clusters or "
    "overdispersion they favour models that are too large, so they choose none here.",
}


@dataclass(frozen=True, eq=False, repr=False)
class ModelTable(Summary):
    """The result of `model_table`.

    Attributes
    ----------
    coefficients, statistics : DataFrame
        Those of all the models, each with a `model` column.

    Examples
    --------
    >>> model = ml.datasets.swiss().mleval.lm("Fertility ~ Education")
    >>> ml.model_table({"small": model}).coefficients.select("model", "term").rows()
    [('small', '(Intercept)'), ('small', 'Education')]
    """

    coefficients: pl.DataFrame
    statistics: pl.DataFrame
    _models: Mapping[str, LinearModel]
    _title: str

    def _describe(self) -> Document:
        cells = {(row["model"], row["term"]): row for row in self.coefficients.to_dicts()}
        rows = []
        for term in self.coefficients["term"].unique(maintain_order=True):
            found = [cells.get((name, term)) for name in self._models]
            own = numbers.aligned([row["estimate"] for row in found if row], 3)
            rows.append([term, *("" if row is None else _cell(row, own) for row in found)])
        rows.append(["Rows", *map(numbers.count, self.statistics["n"])])
        rows += [
            [STATISTICS[name], *(statistic(name, value) for value in self.statistics[name])]
            for name in shown_statistics(self.statistics)
        ]
        notes = [
            "Standard errors are in brackets. A dash is an aliased term or an undefined value.",
            numbers.SIGNIFICANCE_CODES,
        ]
        return Document(
            self._title,
            findings=self._verdict(),
            sections=[Section("", [Table(self._title, ["Term", *self._models], rows, notes)])],
            methods=[f"{name}: {model.formula}" for name, model in self._models.items()],
            frames={"coefficients": self.coefficients, "statistics": self.statistics},
        )

    def _verdict(self) -> list[str]:
        if len(self._models) < 2 or self.statistics["aic"].has_nulls():
            return []
        aic, bic = (
            self.statistics.sort(name, maintain_order=True)["model"][0] for name in ("aic", "bic")
        )
        if obstacle := _obstacle(list(self._models.values()), self._models[aic]):
            return [_OBSTACLES[obstacle]]
        if aic == bic:
            return [f"{numbers.quoted(aic)} has the lowest AIC and BIC."]
        return [
            f"{numbers.quoted(aic)} has the lowest AIC, and {numbers.quoted(bic)} the lowest BIC."
        ]


def _obstacle(models: list[LinearModel], best: LinearModel) -> Literal["rows", "errors"] | None:
    """Why the models' likelihoods cannot choose between them, if so."""
    if not all(same_rows(models[0]._fitted, model._fitted) for model in models[1:]):
        return "rows"
    errors = best._covariance
    is_dependent = errors.clusters is not None or errors.units is not None
    return "errors" if is_dependent or errors.dispersion.is_excessive[0] else None


def _cell(row: Mapping[str, float | None], own: numbers.Format) -> str:
    if row["estimate"] is None:
        return numbers.DASH
    stars = numbers.stars(row["p_value"]).replace(".", " .")
    return f"{own(row['estimate'])}{stars}\n({own(row['std_error'])})"


def _meanings(design: Design) -> list[Hashable]:
    """For each coefficient, what it multiplies, however that is spelt or ordered."""
    meanings: list[Hashable] = [None] if design.intercept else []
    for coded in design.columns:
        parts = []
        for place, which, contrasted in coded.parts:
            predictor = design.predictors[place]
            variable, level = predictor.transform.variable, None
            if predictor.levels is not None:
                base = predictor.level_names[0] if contrasted else None
                level = (predictor.level_names[which], base, predictor.is_sum_coded)
            parts.append((variable.columns, variable.code, level or which))
        meanings.append(frozenset(parts))
    return meanings


def model_table(
    models: Mapping[str, LinearModel] | Sequence[LinearModel], *, title: str = "Models side by side"
) -> ModelTable:
    """Put results of `lm` or `glm` in one table of coefficients, errors and fit statistics.

    Parameters
    ----------
    models : list of LinearModel, or a mapping from their names
        Models that were fitted without `by`. A term that they spell differently, such as `x:z` and
        `z:x`, gets one row, under its first spelling.
    title : str, default "Models side by side"
        The heading of the table.

    Returns
    -------
    ModelTable
        With the models' `coefficients` and `statistics`. It prints as a table.

    Examples
    --------
    >>> swiss = ml.datasets.swiss()
    >>> fits = [swiss.mleval.lm(f"Fertility ~ {terms}") for terms in ["Education", ". - Province"]]
    >>> ml.model_table(fits).statistics["aic"].round(1).to_list()
    [348.4, 326.1]
    """
    if isinstance(models, list | tuple):
        models = {f"Model {place}": model for place, model in enumerate(models, 1)}
    if (
        not isinstance(models, Mapping)
        or not models
        or not all(isinstance(model, LinearModel) for model in models.values())
    ):
        raise MlevalError("Pass results of `lm` or `glm`, as a list or a mapping from their names.")
    if any(model._fitted.data.source.keys for model in models.values()):
        raise MlevalError(
            "Models fitted with `by=` do not fit in one table. Use their `coefficients`."
        )
    named = {str(name): model for name, model in models.items()}
    spellings: dict[Hashable, str] = {}
    coefficients, statistics = [], []
    for name, model in named.items():
        design, label = model._fitted.data.design, pl.lit(name).alias("model")
        terms = list(map(spellings.setdefault, _meanings(design), design.names))
        respelt = pl.Series(terms if len(set(terms)) == len(terms) else design.names)
        coefficients.append(model.coefficients.with_columns(term=respelt).select(label, pl.all()))
        statistics.append(model.statistics.select(label, pl.all()))
    return ModelTable(
        pl.concat(coefficients, how="diagonal"), pl.concat(statistics, how="diagonal"), named, title
    )
