"""The groups of a model that is fitted with `by=`."""

from dataclasses import dataclass

import polars as pl

from polars_mleval.inputs.keys import comparable


@dataclass(frozen=True, eq=False)
class Groups:
    exprs: tuple[pl.Expr, ...] = ()
    # Each group's keys, sorted; None without `by`.
    keys: pl.DataFrame | None = None

    def __len__(self) -> int:
        return 1 if self.keys is None else len(self.keys)

    @property
    def names(self) -> list[str]:
        return [expr.meta.output_name() for expr in self.exprs]

    def found_in(self, rows: pl.DataFrame) -> "Groups":
        if not self.exprs:
            return self
        return Groups(self.exprs, rows.select(self.names).unique().sort(self.names))

    def of(self, rows: pl.DataFrame) -> pl.Series:
        """Each row's group, by number; null where its keys are none of these."""
        if self.keys is None:
            return pl.zeros(len(rows), pl.UInt32, eager=True)
        names = self.keys.columns
        pairs = [comparable(name, self.keys[name], rows[name]) for name in names]
        known, asked = (pl.DataFrame(side) for side in zip(*pairs, strict=True))
        numbered = known.with_row_index("group")
        return asked.join(numbered, names, "left", nulls_equal=True, maintain_order="left")["group"]
