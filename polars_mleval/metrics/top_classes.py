"""Whether the true class is among those with the highest scores."""

from functools import partial

import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.metric import Parameter
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import (
    IntoScores,
)
from polars_mleval.inputs.options import check_integer
from polars_mleval.inputs.roles import (
    SCORES,
)
from polars_mleval.inputs.stretches import Values
from polars_mleval.kernels.elementwise import Numbers, added, as_number
from polars_mleval.metrics.bounded import BoundedMean
from polars_mleval.metrics.probability import true_class_score


def _credit(inputs: Values, k: int) -> list[Numbers]:
    if not inputs.scored:
        raise MlevalError(
            "top_k_accuracy needs a score for each class: pass a mapping from class to column, "
            'such as {"a": "score_a", "b": "score_b", "c": "score_c"}.'
        )
    scores = [inputs[role] for role in inputs.score_roles]
    of_truth = true_class_score(inputs, scores)
    above = as_number(added(score > of_truth for score in scores))
    tied = added(score == of_truth for score in scores)
    return [((k - above) / tied).clip(0, 1)]


TOP_K_ACCURACY = BoundedMean(
    name="top_k_accuracy",
    label="top-k accuracy",
    roles=SCORES,
    terms=_credit,
    parameters=(Parameter("k", 2, partial(check_integer, low=1)),),
    definition="The share of rows whose true class has one of the `k` highest scores; tied classes "
    "share the credit",
    source="Russakovsky et al. (2015)",
    follows_prevalence=True,
)


@with_shared_parameters
def top_k_accuracy(
    truth: IntoColumn,
    score: IntoScores,
    *,
    k: int = 2,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of rows whose true class has one of the `k` highest scores.

    Classes that tie for the last place share it.

    Parameters
    ----------
    score : mapping
        Each class's score column.
    k : int, default 2
        How many classes a row may name.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": ["a", "c"], "a": [0.3, 0.6], "b": [0.5, 0.2], "c": [0.2, 0.2]})
    >>> rows.select(ml.top_k_accuracy("y", {"a": "a", "b": "b", "c": "c"}, k=2)).item()
    0.75
    """
    return TOP_K_ACCURACY.using(k=k)(truth, score, weight=weight, count=count)
