"""The columns of a report, under names of its own, so that all its parts use the same rows."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

import polars as pl

from polars_mleval.engine.metric import Metric
from polars_mleval.inputs.columns import Column
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.keys import id_numbers
from polars_mleval.inputs.options import Average, Label
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.source import Source
from polars_mleval.render import numbers

MOST_SEGMENTS = 10_000
# The name of the predicted classes that several scores give.
LIKELIEST = "the highest score"
SHARED_ROLES = ("weight", "count", "cluster")


@dataclass(frozen=True, eq=False)
class Scored:
    rows: pl.DataFrame | Partitions
    # The user's name for each column, by its role.
    names: Mapping[str, str]
    confidence: float
    seed: int = 0
    positive: Label | None = None
    average: Average = "auto"
    # The predicted class is positive where the score is at least this.
    threshold: float | None = None
    # The role of each class's score, where there are several.
    class_scores: Mapping[Label, str] = field(default_factory=dict)
    # What stands before each role in the name of its column.
    prefix: str = ""

    @classmethod
    def of(
        cls,
        source: Source,
        columns: Mapping[str, Column],
        confidence: float,
        seed: int = 0,
    ) -> "Scored":
        """The columns by role and the source's keys, which are read only once."""
        exprs = [*source.key_exprs(), *(own.expr.alias(role) for role, own in columns.items())]
        rows: pl.DataFrame | Partitions
        if isinstance(source.frame, Partitions):
            frames = tuple(frame.select(exprs) for frame in source.frame.frames)
            rows = replace(source.frame, frames=frames)
        else:
            rows = source.lazy().select(exprs).collect(engine="in-memory")
            if "cluster" in columns:
                # Once, not in each query. IDs that it refuses may lie in rows that do not count.
                with suppress(MlevalError):
                    rows = rows.with_columns(id_numbers("", rows["cluster"]))
        names = {role: column.description for role, column in columns.items()}
        scored = cls(rows, {**names, **source.keys}, confidence, seed)
        scored.check_groups("key", "by")
        return scored

    def roles(self, kind: str) -> list[str]:
        """The numbered roles of one kind, such as "key 0" and "key 1"."""
        return [role for role in self.names if role.startswith(f"{kind} ")]

    def joined_names(self, roles: Sequence[str]) -> str:
        return numbers.series([self.names[role] for role in roles], len(roles))

    def check_groups(self, kind: str, argument: str) -> None:
        if keys := self.roles(kind):
            found = self.gathered(lambda rows: rows.select(keys).unique().head(MOST_SEGMENTS + 1))
            if found.n_unique() > MOST_SEGMENTS:
                raise MlevalError(
                    f"{argument}={shown([self.names[key] for key in keys])} makes more than "
                    f"{MOST_SEGMENTS:,} groups, which is the limit for a report. Is it an ID? "
                    "The queries take any number."
                )

    def __contains__(self, role: str) -> bool:
        return role in self.names

    def __getitem__(self, role: str) -> pl.Expr:
        """Under the user's name, which an error then gives."""
        return pl.col(self.prefix + role).alias(self.names[role])

    def gathered(self, query: Callable[[pl.LazyFrame], pl.LazyFrame]) -> pl.DataFrame:
        """A small result for the rows, or the results for all partitions, stacked.

        The query travels to the workers, so it must not refer to this object and its client.
        """
        return pl.concat(Source(self.rows).map(lambda rows: query(rows).collect()))

    def with_columns(self, names: Mapping[str, str] = {}, **exprs: pl.Expr) -> "Scored":
        rows = self.rows
        if isinstance(rows, Partitions):
            rows = replace(rows, frames=tuple(part.with_columns(**exprs) for part in rows.frames))
        else:
            rows = rows.with_columns(**exprs)
        return replace(self, rows=rows, names={**self.names, **names})

    def complete(self, roles: Sequence[str]) -> "Scored":
        """With no truth where one of these is null, so that every query leaves that row out."""
        rows = self.rows
        needed = [role for role in (*roles, *SHARED_ROLES) if role in self]
        if isinstance(rows, pl.DataFrame) and not any(rows[role].has_nulls() for role in needed):
            return self
        known = pl.all_horizontal(pl.col(needed).is_not_null())
        return self.with_columns(truth=pl.when(known).then("truth"))

    @property
    def is_local(self) -> bool:
        return isinstance(self.rows, pl.DataFrame)

    @property
    def has_scores(self) -> bool:
        return "score" in self or bool(self.class_scores)

    @property
    def has_labels(self) -> bool:
        return "predicted" in self or self.threshold is not None

    @property
    def counts(self) -> pl.Expr:
        """How many observed rows each row stands for."""
        return pl.col("count").cast(pl.Float64) if "count" in self else pl.repeat(1.0, pl.len())

    @property
    def score(self) -> pl.Expr | dict[Label, pl.Expr]:
        return {label: self[role] for label, role in self.class_scores.items()} or self["score"]

    @property
    def labels(self) -> dict[str, Any]:
        """The arguments that tell `confusion` the predicted classes."""
        role = "predicted" if self.threshold is None else "score"
        return {"predicted": self[role], "threshold": self.threshold, **self.scope}

    @property
    def scope(self) -> dict[str, Any]:
        """The arguments that say which class is scored, or that all are."""
        return {"positive": self.positive, "average": self.average}

    @property
    def in_time(self) -> dict[str, Any]:
        """The argument that allows for errors that run on from one time to the next."""
        return {"time": self["time"]} if "time" in self and "cluster" not in self else {}

    def reading(self, metric: Metric[Any]) -> dict[str, Any]:
        """The arguments that tell `evaluate` the predictions that this metric reads."""
        if metric.roles.argument == "score":
            return {"score": self.score, **self.scope}
        return self.reading_labels

    @property
    def reading_labels(self) -> dict[str, Any]:
        if self.threshold is None:
            return {"predicted": self["predicted"], **self.scope}
        return {"score": self["score"], "threshold": self.threshold, **self.scope}

    def ask(self, query: Callable[..., Any], *arguments: Any, **options: Any) -> pl.DataFrame:
        """A query with intervals, on the truth and these arguments."""
        clusters = {"cluster": self["cluster"]} if "cluster" in self else {}
        return self.tabulate(
            query, *arguments, **{"confidence": self.confidence, **clusters, **options}
        )

    def tabulate(self, query: Callable[..., Any], *arguments: Any, **options: Any) -> pl.DataFrame:
        """A query without intervals, which needs the weight and the count but no cluster."""
        shared = {role: self[role] for role in ("weight", "count") if role in self}
        return cast(pl.DataFrame, query(self.rows, self["truth"], *arguments, **shared, **options))

    @property
    def source(self) -> Source:
        """The rows that count, with their number as "rows"."""
        counts = self.counts
        used = pl.col("truth").is_not_null() & (pl.col("rows") > 0)
        if "weight" in self:
            used &= pl.col("weight") > 0

        def kept(frame: pl.LazyFrame) -> pl.LazyFrame:
            return frame.with_columns(rows=counts).filter(used)

        if isinstance(self.rows, Partitions):
            return Source(replace(self.rows, frames=tuple(map(kept, self.rows.frames))))
        return Source(kept(self.rows.lazy()))

    def exposing(self, roles: Sequence[str]) -> "Scored":
        """For `ask` alone: these columns go by the user's names, which no other column then has."""
        assert isinstance(self.rows, pl.DataFrame)
        prefix = "_" * (1 + max(len(self.names[role]) for role in roles))
        own = {self.names[role]: self.rows[role] for role in roles}
        rows = self.rows.rename(lambda role: prefix + role).with_columns(**own)
        return replace(self, rows=rows, prefix=prefix)

    def supplying(self, metric: Metric[Any]) -> Metric[Any]:
        """The metric, with any further columns that it reads taken from these rows."""
        further = {name: self[f"further {name}"] for name in metric.further_columns()}
        return metric.using(**further) if further else metric

    def under_own_names(self, result: pl.DataFrame) -> pl.DataFrame:
        """A result with the user's names for its keys, unless one of its columns has that name."""
        keys = [role for role in (*self.roles("key"), *self.roles("attribute")) if role in result]
        names = {role: self.names[role] for role in keys}
        return result.rename(
            {role: f"{name} (key)" if name in result else name for role, name in names.items()}
        )


def rows_used(n: int, n_missing: int) -> str:
    left_out = (
        f"{numbers.count(n_missing)} with a missing value left out"
        if n_missing
        else "none left out"
    )
    return f"{numbers.counted(n, 'row')} used, {left_out}."


def key_labels(frame: pl.DataFrame, keys: Sequence[str]) -> list[str]:
    """Each row's group keys as one label."""
    return [
        ", ".join("(null)" if key is None else str(key) for key in row)
        for row in frame[list(keys)].rows()
    ]
