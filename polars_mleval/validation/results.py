"""The results of cross-validation as frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inference.distributions import Adjustment, adjusted
from polars_mleval.inference.resampling import Plan
from polars_mleval.kernels.caching import cached_property
from polars_mleval.kernels.segments import Array
from polars_mleval.queries import compare
from polars_mleval.validation.candidates import Candidate
from polars_mleval.validation.resampling import Measured, Resampling
from polars_mleval.validation.scoring import AnyMetric, Scored, known_mean
from polars_mleval.validation.trial import Run

_TEST = "corrected resampled t"
_FEW_GROUPS = "the interval is doubtful: a few groups hold most of the rows"
_FEW_HITS = "the interval is doubtful: hardly any rows of some class are predicted correctly"
_SUMMARY = {
    "model": pl.String,
    "metric": pl.String,
    "method": pl.String,
    "parameters": pl.String,
    "n_folds": pl.Int64,
    "std": pl.Float64,
    "estimate": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
    "note": pl.String,
}
_TUNING = {
    "place": pl.Int64,
    "candidate": pl.Int64,
    "note": pl.String,
    "parameter": pl.String,
    "value": pl.String,
    "score": pl.Float64,
    "chosen": pl.Boolean,
}


def frame_of(rows: Sequence[Mapping[str, Any]], schema: Mapping[str, Any]) -> pl.DataFrame:
    """NaN stands for an undefined value, and becomes null."""
    return pl.DataFrame(rows, schema).fill_nan(None)


def joined(reasons: Sequence[str | None]) -> str | None:
    return "; ".join(reason for reason in reasons if reason) or None


def _counts_classes(metric: AnyMetric) -> bool:
    """Whether it rests on each class's own hits, and not on all rows alike."""
    return metric.roles.takes_threshold and not metric.is_mean


@dataclass(frozen=True, eq=False)
class Results:
    resampling: Resampling
    runs: Mapping[str, Run]
    metrics: Sequence[AnyMetric]
    confidence: float
    _measured: dict[tuple[str, str], Measured] = field(default_factory=dict)

    def fold_columns(self, model: str) -> pl.DataFrame:
        folds = self.resampling.folds
        repeats, labels = [fold.repeat for fold in folds], [fold.label for fold in folds]
        frame = pl.DataFrame({"model": model, "repeat": repeats, "fold": labels})
        return frame if len(self.resampling.repeats) > 1 else frame.drop("repeat")

    def _scored(self, model: str) -> Scored:
        return self.resampling.scored(self.runs[model].output)

    @cached_property
    def _by_fold(self) -> dict[tuple[str, str], tuple[Array, str | None]]:
        """For each model and metric, the folds' scores and why the metric refuses, if it does."""
        sizes, found = self.resampling.segments.sizes, {}
        for model in self.runs:
            scored = self._scored(model)
            for metric in self.metrics:
                found[model, metric.name] = scored.values(metric, sizes), scored.refusal(metric)
        return found

    def measured(self, model: str, metric: AnyMetric) -> Measured:
        pair = model, metric.name
        if pair not in self._measured:
            scored, by_fold = self._scored(model), self._by_fold[pair][0]
            self._measured[pair] = self.resampling.measure(metric, scored, by_fold)
        return self._measured[pair]

    @property
    def doubt(self) -> str | None:
        return _FEW_GROUPS if self.resampling.has_few_groups else None

    def why_undefined(self, model: str, metric: AnyMetric) -> str:
        if (failure := self.runs[model].failure) is not None:
            return failure.reason
        reason = self._by_fold[model, metric.name][1] or metric.undefined
        return f"no {metric.name}: {reason or 'the values are too large for Float64'}"

    def scores(self) -> pl.DataFrame:
        frames = []
        for model in self.runs:
            values = {metric.name: self._by_fold[model, metric.name][0] for metric in self.metrics}
            reasons = [self.why_undefined(model, metric) for metric in self.metrics]
            notes = [
                joined(list(dict.fromkeys(np.array(reasons)[undefined].tolist())))
                for undefined in np.isnan(list(values.values())).T
            ]
            columns = {"n": self.resampling.segments.sizes, **values}
            own = pl.DataFrame(columns, nan_to_null=True).with_columns(
                note=pl.Series(notes, dtype=pl.String)
            )
            frames.append(self.fold_columns(model).hstack(own))
        return pl.concat(frames)

    def summary(self) -> pl.DataFrame:
        with np.errstate(all="ignore"):
            rows = [
                self._summary_row(name, metric) for name in self.runs for metric in self.metrics
            ]
        return frame_of(rows, _SUMMARY)

    def _summary_row(self, model: str, metric: AnyMetric) -> dict[str, Any]:
        measured, pools = self.measured(model, metric), self.resampling.pools(metric)
        by_fold, refusal = self._by_fold[model, metric.name]
        known = by_fold[~np.isnan(by_fold)]
        row = {
            "model": model,
            "metric": metric.name,
            "method": "pooled" if pools else "mean of folds",
            "parameters": metric.settings_text,
            "n_folds": len(known),
            "estimate": measured.estimate,
        }
        if np.isnan(measured.estimate):
            remedy = "" if pools or refusal else " in every fold, so use fewer folds or `stratify=`"
            return row | {"note": self.why_undefined(model, metric) + remedy}
        low, high, reasons = self._interval(model, metric)
        if pools:
            row["n_folds"] = len(by_fold)
        elif len(known) < len(by_fold):
            reasons.append(f"{metric.name} is undefined in some folds, which are left out")
        std = known.std(ddof=1) if len(known) > 1 else np.nan
        note = joined([*reasons, *self.runs[model].notes])
        return row | {"std": std, "low": low, "high": high, "note": note}

    def _interval(self, model: str, metric: AnyMetric) -> tuple[float, float, list[str | None]]:
        """That of the folds, widened to that of `evaluate`, which knows rare events and tails."""
        resampling, measured, scored = (
            self.resampling,
            self.measured(model, metric),
            self._scored(model),
        )
        low, high, _ = resampling.uncertainty(measured, self.confidence, metric.range)
        plan, size = (
            Plan(self.confidence, seed=resampling.problem.seed),
            len(resampling.tested_once),
        )
        of_rows = scored.estimate(metric, size, resampling.clusters, plan)
        shift = measured.estimate - of_rows.value[0]
        row_low, row_high = np.clip(np.ravel(of_rows.interval) + shift, *metric.range)
        low, high = np.fmin(low, row_low), np.fmax(high, row_high)
        reasons: list[str | None] = []
        if metric.interval is None or np.isnan(low):
            low = high = np.nan
            reasons.append(f"no interval: {metric.no_interval}")
        elif _counts_classes(metric) and resampling.has_few_hits(scored.output):
            reasons.append(_FEW_HITS)
        else:
            doubts = (note for note in of_rows.interval_notes if note.code == "doubtful")
            reasons.append(self.doubt or joined([note.text for note in doubts if note.applies[0]]))
        if unscored := scored.unscored(metric) // len(resampling.repeats):
            reasons.append(f"{unscored:,} of the rows lack a column that {metric.name} reads")
        return low, high, reasons

    def comparison(self, metric: AnyMetric, baseline: str, adjust: Adjustment) -> pl.DataFrame:
        """In the columns of `compare`, where `n` counts the folds that score both models."""
        rows = [self._against(model, baseline, metric) for model in self.runs if model != baseline]
        p_values = adjusted(np.array([row["p_value"] for row in rows]), adjust)
        for row, p_value in zip(rows, p_values, strict=True):
            row["p_adjusted"] = p_value
        return frame_of(rows, compare.SCHEMA)

    def _against(self, model: str, baseline: str, metric: AnyMetric) -> dict[str, Any]:
        own, theirs = self.measured(model, metric), self.measured(baseline, metric)
        difference, folds = own - theirs, len(self.resampling.folds)
        n = 0 if np.isnan(difference.estimate) else folds
        estimates = own.estimate, theirs.estimate
        if not self.resampling.pools(metric):
            # Only the folds that score both models are compared.
            both = ~np.isnan(difference.by_fold)
            n = int(both.sum())
            estimates = (
                float(known_mean(own.by_fold[both])),
                float(known_mean(theirs.by_fold[both])),
            )
            difference = Measured(
                estimates[0] - estimates[1], difference.by_fold, difference.by_block
            )
        low, high, p_value = self.resampling.uncertainty(difference, self.confidence)
        unscored = [
            name for name in (model, baseline) if np.isnan(self.measured(name, metric).estimate)
        ]
        if unscored:
            note: str | None = f"no test: {unscored[0]!r} has no {metric.name}"
        elif metric.interval is None:
            low = high = p_value = np.nan
            note = f"no test: {metric.no_interval}"
        elif np.isnan(p_value):
            note = "no test: the difference is the same in every fold"
        else:
            note = self.doubt
        return {
            "model": model,
            "baseline": baseline,
            "metric": metric.name,
            "estimate": estimates[0],
            "baseline_estimate": estimates[1],
            "difference": difference.estimate,
            "low": low,
            "high": high,
            "p_value": p_value,
            "method": _TEST,
            "parameters": metric.settings_text,
            "n": n,
            "n_missing": folds - n,
            "note": note,
        }

    def tuning(self, candidates: Sequence[Candidate]) -> pl.DataFrame:
        frames = []
        for candidate in candidates:
            rows = [
                {
                    "place": place,
                    "candidate": index,
                    "note": search.failures[index],
                    "parameter": parameter,
                    "value": str(value),
                    "score": search.scores[index],
                    "chosen": index == search.chosen,
                }
                for place, search in enumerate(self.runs[candidate.name].searches)
                for index, parameters in enumerate(candidate.settings)
                for parameter, value in parameters.items() or [(None, "defaults")]
            ]
            own = frame_of(rows, _TUNING)
            frames.append(self.fold_columns(candidate.name)[own["place"]].hstack(own.drop("place")))
        return pl.concat(frames)
