"""Several metrics of the same rows: their shared work, from rows or from cells."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.engine.estimates import Contrast, Measurement
from polars_mleval.engine.measurement import Sample, influences, measure_all
from polars_mleval.engine.metric import Metric
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.influence import Units, power_sums
from polars_mleval.inference.resampling import Plan
from polars_mleval.inputs.bits import Bits, as_bits, two_words
from polars_mleval.inputs.cells import cell_sums, mixed_cell_sums
from polars_mleval.inputs.columns import batches
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import Field, Inputs
from polars_mleval.inputs.labels import Classes
from polars_mleval.inputs.partitions import Partitions
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.source import Source
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array, Segments, grouping

_BATCH = 1 << 19


@dataclass(frozen=True, eq=False)
class Request:
    """A metric of each of some models."""

    metric: Metric[Any]
    models: Sequence[Inputs]


@dataclass(frozen=True, eq=False)
class _Family:
    """Metrics that share a reduction and their inputs. `parts` are its models' joint indices."""

    reduction: Reduction[Any]
    parts: tuple[int, ...]
    metrics: list[Metric[Any]]

    def prefix(self, part: int) -> str:
        return f"{self.metrics[0].name}/{part}/"


class Job:
    def __init__(
        self,
        requests: Sequence[Request],
        contrasts: Sequence[Contrast],
        plan: Plan,
        checks: Mapping[str, Field],
    ) -> None:
        self.requests, self.contrasts, self.plan = requests, contrasts, plan
        self.parts: list[Inputs] = []
        families: dict[tuple[Reduction[Any], tuple[int, ...]], _Family] = {}
        for request in requests:
            key = request.metric.reduction, tuple(map(self._part, request.models))
            families.setdefault(key, _Family(*key, [])).metrics.append(request.metric)
        self.families = list(families.values())
        self.inputs = Inputs.joint(self.parts).with_fields(checks)
        self.unit_roles = [role for role in ("cluster", "time") if role in self.inputs]
        self.flag_roles = [role for role, own in self.inputs.fields.items() if own.is_flag]

    def _part(self, inputs: Inputs) -> int:
        for index, known in enumerate(self.parts):
            if known.is_like(inputs):
                return index
        self.parts.append(inputs)
        return len(self.parts) - 1

    @property
    def merges(self) -> bool:
        return self.plan.method == "auto" and all(own.reduction.merges for own in self.families)

    @cached_property
    def has_few_cells(self) -> bool:
        """Whether one pass to a few cells of equal rows tells all."""
        return not self.unit_roles and not any(own.reduction.has_sums for own in self.families)

    @property
    def takes_one_pass(self) -> bool:
        return self.has_few_cells or not (self.contrasts or self.unit_roles)

    def bits(self, source: Source) -> Bits | None:
        if source.keys or not self.has_few_cells:
            return None
        frame = source.frame
        words = two_words(frame, self.inputs) if isinstance(frame, pl.DataFrame) else None
        return as_bits(self.inputs.selected(), words)

    def refuse_partitions(self, source: Source) -> None:
        if isinstance(source.frame, Partitions):
            whole = [own.metrics[0].name for own in self.families if not own.reduction.merges]
            raise MlevalError(
                f"{whole[0] if whole else 'A bootstrap'} needs all rows in one place, so it cannot "
                "run on partitions. Use `auc` for the AUC, or `pl.concat` the scans."
            )

    def cells(self, source: Source, bits: Bits | None = None) -> pl.LazyFrame:
        joint = self.inputs.selected()
        labels = [*joint.label_columns, *self.flag_roles]
        keys = {role: joint[role] for role in [*labels, *self.unit_roles]}
        sums: dict[str, pl.Expr] = {}
        steps: dict[str, pl.Expr] = {}
        streams = True
        for family, part in dict.fromkeys((own, at) for own in self.families for at in own.parts):
            own, prefix = self.inputs.part(part, self.parts[part]), family.prefix(part)
            stages = {
                f"step {part}/": own.steps(),
                f"step {prefix}": family.reduction.cell_steps(own),
            }
            for start, stage in stages.items():
                steps |= {start + name: step for name, step in stage.items()}
                own = own.after(stage, start)
            own_sums = family.reduction.cell_sums(own)
            keys |= {prefix + name: key for name, key in family.reduction.cell_keys(own).items()}
            sums |= {prefix + name: total for name, total in own_sums.items()}
            streams &= family.reduction.streams(own)
        others = [joint[role].is_not_null() for role in joint.required_roles if role not in keys]
        if labels and others:
            keys[labels[0]] = pl.when(*others).then(keys[labels[0]])
        sums |= (cell_sums if labels else mixed_cell_sums)(
            joint, for_intervals=bool(self.contrasts)
        )
        # Metrics share sums, such as that of the squared errors.
        first = {name: next(own for own in sums if sums[own].meta.eq(sums[name])) for name in sums}
        distinct = {name: sums[name] for name in dict.fromkeys(first.values())}
        cells = source.reduce(
            self.inputs, distinct, keys, steps=steps, bits=bits, by_batches=not streams
        )
        return cells.with_columns(**{name: own for name, own in first.items() if name != own})

    def of_cells(self, source: Source, cells: pl.DataFrame, groups: Segments) -> list[Measurement]:
        self.inputs.verify(cells, witnesses=True)
        keys = source.keys_of(cells, groups) if source.keys else None
        rows = replace(Rows.of(cells, groups, self.inputs.selected()), keys=keys, are_cells=True)
        samples = self._samples(rows)
        if not self.unit_roles:
            self._add_row_sums(source, rows, samples)
        return self._measurements(samples)

    def measure(self, rows: Rows) -> list[Measurement]:
        return self._measurements(self._samples(rows))

    def _models(self, rows: Rows, family: _Family, found: Classes | None = None) -> list[Rows]:
        models = []
        chosen = [(part, self.parts[part]) for part in family.parts]
        for part, model in zip(family.parts, rows.parts(chosen, found), strict=True):
            prefix = family.prefix(part)
            own = [name for name in rows.frame.columns if name.startswith(prefix)]
            columns = [rows.frame[name].alias(name.removeprefix(prefix)) for name in own]
            models.append(replace(model, frame=model.frame.hstack(columns)) if own else model)
        return models

    def _samples(self, rows: Rows) -> list[Sample]:
        resampled, shared_units = self.plan.method == "bootstrap", cache(partial(Units, rows))
        given: dict[_Family | tuple[int, ...], list[Rows]] = {}
        models, units = {}, {}
        for family in self.families:
            # Only in cells does a family have columns of its own.
            key = family if rows.are_cells else family.parts
            if key not in given:
                given[key] = self._models(rows, family)
            own = models[family] = family.reduction.prepared_units(given[key], resampled=resampled)
            units[family] = shared_units if own is given[key] else cache(partial(Units, own[0]))
        summaries = _summaries(models)
        return [Sample(models[own], summaries[own], units[own]) for own in self.families]

    def _measurements(self, samples: Sequence[Sample]) -> list[Measurement]:
        found: dict[Metric[Any], Measurement] = {}
        for family, sample in zip(self.families, samples, strict=True):
            each = measure_all(family.metrics, sample, self.contrasts, self.plan)
            found |= zip(family.metrics, each, strict=True)
        return [found[request.metric] for request in self.requests]

    def _add_row_sums(self, source: Source, cells: Rows, samples: Sequence[Sample]) -> None:
        """A cell's sums hide how its rows differ, so read them again, now with the means."""
        summing = {family for family in self.families if family.reduction.has_sums}
        wanted = [
            (family, metric, sample.summaries)
            for family, sample in zip(self.families, samples, strict=True)
            for metric in family.metrics
            if family in summing and metric.interval is not None
        ]
        if not (wanted and self.contrasts and len(cells.frame)):
            return
        classes = {
            own: sample.models[0].found for own, sample in zip(self.families, samples, strict=True)
        }
        selection = [*source.key_exprs(), *self.inputs.exprs()]

        def of_batch(rows: Rows) -> Array:
            models = {family: self._models(rows, family, classes[family]) for family in summing}
            return np.array(
                [
                    [
                        power_sums(influence.values, rows)
                        for influence in influences(metric, known, models[family], self.contrasts)
                        if influence is not None
                    ]
                    for family, metric, known in wanted
                ]
            )

        def of_frame(frame: pl.LazyFrame) -> tuple[Any, int]:
            sums, n = np.zeros(()), 0
            for batch in batches(frame.select(selection), _BATCH):
                rows = Rows.checked(*_in_groups(batch, cells.keys), self.inputs)
                with np.errstate(all="ignore"):
                    sums, n = sums + of_batch(rows), n + rows.n.sum()
            return sums, n

        each_sums, each_n = zip(*source.map(of_frame), strict=True)
        if sum(each_n) != cells.n.sum():
            raise MlevalError(
                "The frame gave other rows when it was read a second time. If its plan samples or "
                "its files are being written, `collect()` it or sink it to a file first."
            )
        totals: Any = sum(each_sums)
        for (family, metric, _), sums in zip(wanted, totals, strict=True):
            row_sums = samples[self.families.index(family)].row_sums
            row_sums |= {
                (metric, own): each for own, each in zip(self.contrasts, sums, strict=True)
            }


def _summaries(models: Mapping[_Family, Sequence[Rows]]) -> dict[_Family, list[Any]]:
    """Each family's summary of each model. Reductions of one kind read the same rows together."""
    alike: dict[tuple[type[Reduction[Any]], Rows], list[_Family]] = defaultdict(list)
    for family, each in models.items():
        for rows in each:
            alike[type(family.reduction), rows].append(family)
    found: dict[tuple[_Family, Rows], Any] = {}
    for (kind, rows), families in alike.items():
        summaries = kind.summarise_each([family.reduction for family in families], rows)
        found |= {(family, rows): own for family, own in zip(families, summaries, strict=True)}
    return {family: [found[family, rows] for rows in each] for family, each in models.items()}


def _in_groups(batch: pl.DataFrame, keys: pl.DataFrame | None) -> tuple[pl.DataFrame, Segments]:
    """A batch's rows in the order of all the groups, of which it may lack some."""
    if keys is None:
        return batch, Segments.of_sizes([len(batch)])
    numbered = batch.join(keys.with_row_index("group"), keys.columns, nulls_equal=True)
    order, groups = grouping(numbered["group"].to_numpy(), len(keys))
    return numbered.drop("group", *keys.columns)[order], groups
