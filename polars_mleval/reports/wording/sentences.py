"""The sentence for each finding."""

from collections.abc import Iterable, Mapping
from string import Formatter
from typing import Any

from polars_mleval.render import numbers
from polars_mleval.render.document import Check
from polars_mleval.reports.estimates import label_in_sentence, metric_format
from polars_mleval.reports.findings import SLIGHT, Finding
from polars_mleval.reports.wording.context import Context

SECTIONS = {
    "labels": "Predicted classes",
    "classes": "Each class",
    "ranking": "Ranking",
    "calibration": "Probabilities",
    "errors": "Errors",
    "segments": "Segments",
    "periods": "Over time",
    "fairness": "Fairness",
    "slices": "Weak slices",
    "drift": "Drift",
    "models": "Models",
    "differences": "Differences",
}
_RIGHT = "{accuracy:%} of predictions are right."
_GUESSING = "always predicting {first}, which is right for {no_information_rate:%}"
# A field is one of the finding's values or of `_Fields`. "{subjects:is|are}" agrees in number.
_SENTENCES = {
    "unpredicted": "There is no prediction for {share:%} of the rows that have an outcome ({n:#}). "
    "All figures describe the other rows only.",
    "no_rows": "There are no rows to score.",
    "needs_rows": "{section}: this check needs all rows in one place, not in partitions.",
    "finds": "{at_threshold} finds {sensitivity:%} of the {positive} rows, and {precision:%} of "
    "the rows that it flags are {positive}.",
    "one_class": "The outcome has only one class, so the model cannot be judged on the other.",
    "flags_nothing": "{at_threshold} flags nothing, so it finds none of the {positive} rows.",
    "flags_all": "{at_threshold} flags every row, although only {prevalence:%} are {positive}.",
    "beats_guessing": f"{_RIGHT} That clearly beats {_GUESSING}.",
    "may_beat_guessing": f"{_RIGHT} That does not clearly beat {_GUESSING}.",
    "no_better_than_guessing": f"{_RIGHT} That is no better than {_GUESSING}{{but_finds_none}}.",
    "untested_against_guessing": f"{_RIGHT} Compare that with {_GUESSING}.",
    "labels_near_chance": "The predicted classes are not clearly better than chance: kappa is "
    "{phrase}, and chance gives 0.",
    "weakest_class": "The weakest class is {first}: the model finds {sensitivity:%} of it.",
    "commonest_error": "The commonest error is to take {first} for {second}, as in {share:%} of "
    "the {first} rows.",
    "never_found": "The model never finds the {subjects:class|classes} {subjects}.",
    "ranks_well": "The score ranks rows clearly better than chance. Its AUC is {phrase}, where "
    "chance gives 0.5 and a perfect score 1.",
    "ranks_near_chance": "The score does not rank rows clearly better than chance. Its AUC is "
    "{phrase}, and chance gives 0.5.",
    "ranks_backwards": "The score ranks rows worse than chance, so check which class it is for. "
    "Its AUC is {phrase}, and chance gives 0.5.",
    "ranking_untested": "Whether the score ranks rows better than chance: the AUC has no interval.",
    "too_extreme": "The probabilities are too extreme. Their calibration slope is {value}, and "
    "should be 1.",
    "too_cautious": "The probabilities are too cautious. Their calibration slope is {value}, and "
    "should be 1.",
    "reversed": "The probabilities point the wrong way. Their calibration slope is {value}, and "
    "should be 1.",
    "run_high": "The probabilities run too high. Their calibration intercept is {value}, and "
    "should be 0.",
    "run_low": "The probabilities run too low. Their calibration intercept is {value}, and should "
    "be 0.",
    "bins_missed": "The probabilities clearly miss the observed rate in {missed} of {bins} bins. "
    "Where they average {mean_probability:%}, the rate is {observed_rate:%}.",
    "calibration_untested": "Calibration could be tested only in part, so it is not cleared.",
    "nearly_calibrated": "The probabilities differ from the observed rates by under {slight}.",
    "calibrated": "The probabilities show no clear sign of miscalibration.",
    "chosen_metric": "The {label} is {phrase}.",
    "typical_error": "The average size of an error is {phrase}.",
    "beats_the_mean": "The predictions clearly beat always predicting the mean: R² is {phrase}.",
    "near_the_mean": "The predictions do not clearly beat always predicting the mean: R² is "
    "{phrase}.",
    "worse_than_the_mean": "The predictions do worse than always predicting the mean: R² is "
    "{phrase}.",
    "r2_untested": "Whether the predictions beat always predicting the mean: R² has no interval.",
    "bias_untested": "Whether the predictions run high or low: the bias has no interval.",
    "unbiased": "The predictions show no clear bias, high or low.",
    "nearly_unbiased": "The bias is {value}, which is under {slight} of the average error.",
    "biased": "The predictions run {side}: on average, the predicted minus the observed value is "
    "{value}.",
    "weaker": "{across}, {subjects} {subjects:is|are} clearly weaker. {gap}",
    "alike": "{across}, {no_tested_group} is clearly weaker than the others in {label}.",
    "nearly_alike": "{across}, {no_tested_group} is clearly weaker than the others in "
    "{label} by {slight} or more.",
    "groups_untested": "{across}, {subjects} could not be compared with the others.",
    "declines": "The model has become weaker. From {first} on, the {label} is {pair} before.",
    "trend_untested": "The {unit}s from {first} on could not be compared with the earlier ones.",
    "lacks_labels": "Unusually many outcomes are missing in {subjects}, so the figures for that "
    "time may mislead. In {first}, {unlabelled:%} of rows have none.",
    "gap": "By {by}, {subjects} clearly {subjects:differs|differ} from {reference:q}. For {first}, "
    "the {label} is {pair}.",
    "no_gap": "By {by}, no tested level clearly differs from {reference:q} in {metrics:labels}.",
    "gaps_untested": "By {by}, some gaps could not be tested{of_subjects}.",
    "weak_slice": "The model is clearly weaker where {slice}. In those {n:#}, the {label} is "
    "{pair} in the rest{and_ideal}.{more_slices}",
    "no_weak_slice": "No slice of {columns:or} is clearly weaker than the rest in {label}.",
    "slices_untested": "No slice of {columns:or} has enough rows to be tested.",
    "drifted": "{subjects} {subjects:has|have} drifted from the reference. {highest_psi}",
    "no_drift": "No column has clearly drifted from the reference, of {tested} tested.",
    "not_in_frame": "Only the reference has {subjects}, so {subjects:its|their} drift is unknown.",
    "drift_untested": "Drift could not be tested{of_subjects}.",
    "best_model": "Of {models} models, {subjects} {subjects:has|have} the best {label}{where}: "
    "{phrase}.",
    "model_better": "{subjects} {subjects:is|are} clearly better than {baseline:q} in "
    "{label}{where}.",
    "model_worse": "{subjects} {subjects:is|are} clearly worse than {baseline:q} in "
    "{label}{where}.",
    "model_unclear": "{subjects} {subjects:is|are} not clearly better or worse than {baseline:q} "
    "in {label}.",
    "model_untested": "{subjects} could not be tested against {baseline:q}.",
    "abstains": "{first} has no prediction for {share:%} of the rows that have an outcome ({n:#}). "
    "Those rows are left out for every model, so nothing here shows which is better on all rows.",
    "wins": "By {by}, {model:q} is ahead of {baseline:q} in {ahead:,} of {segments:,} segments "
    "and behind in {behind:,}.{clear_wins}",
    "loses": "Where {by} is {subjects:or}, {model:q} is clearly worse than {baseline:q}.",
    "never_loses": "By {by}, {model:q} is not clearly worse than {baseline:q} in any "
    "tested segment.",
    "leads_clearly": "{model:q} is clearly the best of {models} models.",
    "leads_unclearly": "{model:q} has the best mean of {models} models, but {subjects} could "
    "truly be as good.",
    "relies_on": "{model:q} clearly relies on {used} of its {features} features, and most on "
    "{subjects}.",
    "relies_on_none": "{model:q} does not clearly rely on any one of its features.",
    "not_compared": "Where {by} is {subjects:or}, {model:q} could not be tested.",
}


def class_name(positive: str) -> str:
    """A word for the positive class. "True rows" would be misread."""
    return "positive" if positive in ("true", "1") else numbers.quoted(positive)


class _Fields:
    """The phrases that sentences share, each made only when a sentence uses it."""

    def __init__(self, finding: Finding, context: Context) -> None:
        self.finding, self.context = finding, context
        self.values, self.subjects = finding.values, list(map(numbers.quoted, finding.subjects))

    def first(self) -> str:
        return self.subjects[0]

    def second(self) -> str:
        return self.subjects[1]

    def of_subjects(self) -> str:
        return f" for {numbers.series(self.subjects)}" if self.subjects else ""

    def section(self) -> str:
        return SECTIONS[self.finding.topic]

    def slight(self) -> str:
        return f"{SLIGHT:.0%}"

    def positive(self) -> str:
        return class_name(self.context.positive or "")

    def but_finds_none(self) -> str:
        is_other = self.context.positive not in (None, self.finding.subjects[0])
        return f" but finds no {self.positive()} row" if is_other else ""

    def across(self) -> str:
        return "Over time" if "unit" in self.values else f"By {self.values['by']}"

    def at_threshold(self) -> str:
        threshold = self.context.threshold
        return "The model" if threshold is None else f"At a threshold of {threshold:g}, the model"

    def label(self) -> str:
        return label_in_sentence(self.context.metric(self.values["metric"]))

    def value(self) -> str:
        return self.context.estimate(self.values).value()

    def phrase(self) -> str:
        return self.context.estimate(self.values).phrase(self.context.confidence)

    def where(self) -> str:
        return " on the rows that every model predicted" if self.values["is_uneven"] else ""

    def side(self) -> str:
        return "high" if self.values["estimate"] > 0 else "low"

    def pair(self) -> str:
        both = self.values["estimate"], self.values["others"]
        own = metric_format(self.context.metric(self.values["metric"]), both, 3)
        return f"{own(both[0])}, against {own(both[1])}"

    def gap(self) -> str:
        whose = "Its" if len(self.subjects) == 1 else f"For {self.first()}, the"
        return f"{whose} {self.label()} is {self.pair()} for the others."

    def no_tested_group(self) -> str:
        groups = numbers.counted(self.values["tested"], self.values.get("unit", "segment"))
        none = f"{'neither' if self.values['tested'] == 2 else 'none'} of the {groups}"
        return none if self.values["tested"] == self.values["groups"] else f"{none} tested"

    def slice(self) -> str:
        return self.finding.subjects[0]

    def and_ideal(self) -> str:
        metric = self.context.metric(self.values["metric"])
        return "" if metric.sign else f", and should be {metric.ideal:g}"

    def more_slices(self) -> str:
        more = len(self.subjects) - 1
        return f" The search confirmed {numbers.counted(more, 'more slice')}." if more else ""

    def highest_psi(self) -> str:
        whose = "Its" if len(self.subjects) == 1 else f"For {self.first()}, the"
        psi, periods = numbers.fixed(self.values["psi"], 2), self.values["periods"]
        if not periods:
            return f"{whose} stability index (PSI) is {psi}."
        when = numbers.series(periods, 3)
        return f"{whose} drift shows in {when}, with a stability index (PSI) of up to {psi}."

    def clear_wins(self) -> str:
        names = numbers.series(self.subjects, last="or")
        return f" It is clearly better where {self.values['by']} is {names}." if names else ""


class _Wording(Formatter):
    def __init__(self, finding: Finding, context: Context) -> None:
        self.context, self.fields = context, _Fields(finding, context)

    def get_value(self, key: int | str, args: Any, kwargs: Mapping[str, Any]) -> Any:
        if key in self.fields.values:
            return self.fields.values[str(key)]
        field = getattr(self.fields, str(key))
        return field() if callable(field) else field

    def format_field(self, value: Any, format_spec: str) -> str:
        if "|" in format_spec:
            return format_spec.split("|")[len(value) > 1]
        match format_spec:
            case "%":
                return numbers.percent(value)
            case "#":
                return numbers.counted(value, "row")
            case "q":
                return numbers.quoted(value)
            case "or":
                return numbers.series(value, last="or")
            case "labels":
                labels = [label_in_sentence(self.context.metric(name)) for name in value]
                return numbers.series(labels, last="or")
        return numbers.series(value) if isinstance(value, list) else format(value, format_spec)


def sentence(finding: Finding, context: Context) -> str:
    return _Wording(finding, context).format(_SENTENCES[finding.code])


def facts(findings: Iterable[Finding], context: Context) -> list[str]:
    return [sentence(finding, context) for finding in findings if finding.status == "fact"]


def checks(findings: Iterable[Finding], context: Context) -> list[Check]:
    return [
        Check(
            finding.status,
            sentence(finding, context),
            SECTIONS.get(finding.topic),
            {name: getattr(finding, name) for name in ("topic", "code", "subjects", "values")},
        )
        for finding in findings
        if finding.status != "fact"
    ]
