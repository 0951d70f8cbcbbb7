"""Several fitted models side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_mleval.inputs.errors import MlevalError
from polars_mleval.linear.anova import same_rows
from polars_mleval.linear.document import STATISTICS, statistic
from polars_mleval.linear.model import LinearModel
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Section, Table
from polars_mleval.render.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class ModelTable(Summary):
    """The models' `coefficients` and `statistics`, each with a `model` column."""

    coefficients: pl.DataFrame
    statistics: pl.DataFrame
    _models: Mapping[str, LinearModel]
    _title: str

    def _describe(self) -> Document:
        cells = {(row["model"], row["term"]): row for row in self.coefficients.to_dicts()}
        rows = []
        for term in self.coefficients["term"].unique(maintain_order=True):
            found = [cells.get((name, term)) for name in self._models]
            own = numbers.aligned([one["estimate"] for one in found if one], 3)
            rows.append([term, *("" if one is None else _cell(one, own) for one in found)])
        rows.append(["Rows", *map(numbers.count, self.statistics["n"])])
        rows += [
            [label, *(statistic(name, value) for value in self.statistics[name])]
            for name, label in STATISTICS.items()
            if name in self.statistics
        ]
        notes = [
            "Standard errors are in brackets. A dash is an aliased term or an undefined value.",
            numbers.SIGNIFICANCE_CODES,
        ]
        table = Table(self._title, ["Term", *self._models], rows, notes)
        methods = [f"{name}: {model.formula}" for name, model in self._models.items()]
        return Document(
            self._title, findings=self._verdict(), sections=[Section("", [table])], methods=methods
        )

    def _verdict(self) -> list[str]:
        fits = [model._fitted for model in self._models.values()]
        if len(fits) < 2 or self.statistics["aic"].has_nulls():
            return []
        if not all(same_rows(fits[0], other) for other in fits[1:]):
            return [
                "The models differ in their rows, response or family, so their AIC and BIC "
                "cannot be compared."
            ]
        aic, bic = (
            numbers.quoted(self.statistics.sort(name, maintain_order=True)["model"][0])
            for name in ("aic", "bic")
        )
        return [
            f"{aic} has the lowest AIC and BIC."
            if aic == bic
            else f"{aic} has the lowest AIC, and {bic} the lowest BIC."
        ]


def _cell(row: Mapping[str, float | None], own: numbers.Format) -> str:
    if row["estimate"] is None:
        return numbers.DASH
    stars = numbers.stars(row["p_value"]).replace(".", " .")
    return f"{own(row['estimate'])}{stars}\n({own(row['std_error'])})"


def model_table(
    models: Mapping[str, LinearModel] | Sequence[LinearModel], *, title: str = "Models side by side"
) -> ModelTable:
    """Results of `lm` or `glm` in one table: coefficients, errors, RSE, adjusted R², AIC and BIC.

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
        or not all(isinstance(one, LinearModel) for one in models.values())
    ):
        raise MlevalError("Pass results of `lm` or `glm`, as a list or a mapping from their names.")
    if any(model._fitted.data.source.keys for model in models.values()):
        raise MlevalError(
            "Models fitted with `by=` do not fit in one table. Use their `coefficients`."
        )
    named = {str(name): model for name, model in models.items()}

    def stacked(part: str) -> pl.DataFrame:
        frames = (
            getattr(model, part).select(pl.lit(name).alias("model"), pl.all())
            for name, model in named.items()
        )
        return pl.concat(frames, how="diagonal")  # type: ignore[no-any-return]

    return ModelTable(stacked("coefficients"), stacked("statistics"), named, title)
