"""The rules for input, over the list of calls."""

import math

import polars as pl
import pytest

import polars_mleval as ml
from tests.support import expanded, same, scored

# Each call with the columns it reads, the truth first. `c` gives a column's current name.
QUERIES = {
    "confusion": (["y", "label"], lambda f, c, **o: f.mleval.confusion(c("y"), c("label"), **o)),
    "threshold": (
        ["y", "p"],
        lambda f, c, **o: f.mleval.confusion(c("y"), c("p"), threshold=0.5, **o),
    ),
    "confusion_matrix": (
        ["y", "label"],
        lambda f, c, **o: f.mleval.confusion_matrix(c("y"), c("label"), **o),
    ),
    "roc": (["y", "p"], lambda f, c, **o: f.mleval.roc(c("y"), c("p"), **o)),
    "auc": (["y", "p"], lambda f, c, **o: f.mleval.auc(c("y"), c("p"), **o)),
    "best_threshold": (["y", "p"], lambda f, c, **o: f.mleval.best_threshold(c("y"), c("p"), **o)),
    "calibration": (["y", "p"], lambda f, c, **o: f.mleval.calibration(c("y"), c("p"), **o)),
    "regression": (
        ["amount", "guess"],
        lambda f, c, **o: f.mleval.regression(c("amount"), c("guess"), n_predictors=1, **o),
    ),
    "gains": (["y", "p"], lambda f, c, **o: f.mleval.gains(c("y"), c("p"), **o)),
    "decision_curve": (
        ["y", "p"],
        lambda f, c, **o: f.mleval.decision_curve(c("y"), c("p"), thresholds=[0.25, 0.5], **o),
    ),
    "evaluate_means": (
        ["amount", "guess"],
        lambda f, c, **o: f.mleval.evaluate(c("amount"), ["wape", "r2"], predicted=c("guess"), **o),
    ),
    "evaluate": (
        ["y", "label", "p"],
        lambda f, c, **o: f.mleval.evaluate(
            c("y"), ["mcc", "ks", "brier"], predicted=c("label"), score=c("p"), resamples=50, **o
        ),
    ),
    "compare": (
        ["y", "p", "q"],
        lambda f, c, **o: f.mleval.compare(
            c("y"), {"a": c("p"), "b": c("q")}, adjust="none", missing="drop", **o
        ),
    ),
}
SUMMARIES = {
    "lm": (
        ["amount", "guess"],
        lambda f, c, **o: f.mleval.lm(f"`{c('amount')}` ~ `{c('guess')}`", **o).statistics,
    ),
    "glm": (["y", "p"], lambda f, c, **o: f.mleval.glm(f"`{c('y')}` ~ `{c('p')}`", **o).statistics),
    "classification_report": (
        ["y", "label", "p"],
        lambda f, c, **o: f.mleval.classification_report(c("y"), c("label"), c("p"), **o).frames[
            "confusion"
        ],
    ),
    "regression_report": (
        ["amount", "guess"],
        lambda f, c, **o: f.mleval.regression_report(c("amount"), c("guess"), **o).frames[
            "regression"
        ],
    ),
    "comparison_report": (
        ["y", "p", "q"],
        lambda f, c, **o: f.mleval.comparison_report(
            c("y"), {"a": c("p"), "b": c("q")}, missing="drop", **o
        ).frames["compare"],
    ),
}
LEARNING = {
    "fit": (
        ["y", "p"],
        lambda f, c, **o: (
            f.mleval.fit(f"`{c('y')}` ~ `{c('p')}`", "lda", missing="drop", **o)
            .predict(pl.DataFrame({c("p"): [0.3]}))
            .select("score")
        ),
    ),
    "cross_validate": (
        ["y", "p"],
        lambda f, c, **o: (
            f.mleval.cross_validate(
                f"`{c('y')}` ~ `{c('p')}`", "lda", k=3, missing="drop", **o
            ).summary
        ),
    ),
}
# In these, a null in the last column is a level of its own, or a model's missing answer.
SEARCHES = {
    "fairness": (
        ["y", "p", "other_label"],
        lambda f, c, **o: f.mleval.fairness(
            c("y"), c("other_label"), score=c("p"), threshold=0.5, **o
        ).rename({c("other_label"): "level"}),
    ),
    "weak_slices": (
        ["amount", "guess", "q"],
        lambda f, c, **o: f.mleval.weak_slices(
            c("amount"), [c("q")], predicted=c("guess"), metric="mse", confidence=0.01, **o
        ).drop("slice"),
    ),
    "drift": (
        ["customer"],
        lambda f, c, **o: f.mleval.drift(
            scored(200, 1).select("w", "times", **{c("customer"): "customer"}), [c("customer")], **o
        ).drop("column"),
    ),
    "leaderboard": (
        ["amount", "label", "other_label"],
        lambda f, c, **o: f.mleval.leaderboard(
            c("amount"), model=c("label"), item=c("other_label"), missing="drop", **o
        ),
    ),
}
SCORING = QUERIES | SUMMARIES
CALLS = SCORING | LEARNING
OF_CLASSES = {name: call for name, call in CALLS.items() if call[0][0] == "y"}
FRAME = scored()


def over(calls):
    return pytest.mark.parametrize(("columns", "call"), calls.values(), ids=calls)


def refused(message, call, frame, **options):
    """Eagerly, and lazily with one column selected."""
    with pytest.raises(ml.MlevalError, match=message):
        call(frame, str, **options)
    with pytest.raises(ml.MlevalError, match=message):
        call(frame.lazy(), str, **options).lazy().select(pl.first()).collect()


def with_value(frame, column, value, rows=1):
    changed = pl.when(pl.int_range(pl.len()) < rows).then(value).otherwise(column)
    return frame.with_columns(changed.alias(column))


def test_every_call_is_on_the_list():
    splits = {"kfold", "holdout", "leaks", "fold_indices"}
    assert set(dir(FRAME.mleval)) - splits <= set(CALLS | SEARCHES)


@over(CALLS)
def test_a_null_leaves_its_row_out(columns, call):
    expected = call(FRAME[7:], str)
    for column in columns:
        found = call(with_value(FRAME, column, None, 7), str)
        same(found.drop("n_missing", strict=False), expected.drop("n_missing", strict=False))
        assert "n_missing" not in found or set(found["n_missing"]) == {7}


@over(SCORING)
@pytest.mark.parametrize("option", ["weight", "count"])
def test_a_null_weight_leaves_its_row_out(columns, call, option):
    frame = FRAME.with_columns(pl.col("times") + 1)
    found = call(with_value(frame, "times", None, 7), str, **{option: "times"})
    expected = call(frame[7:], str, **{option: "times"})
    same(found.drop("n_missing", strict=False), expected.drop("n_missing", strict=False))
    assert "n_missing" not in found or set(found["n_missing"]) == {7}


@over(
    CALLS
    | {name: (columns[:-1], call) for name, (columns, call) in SEARCHES.items() if columns[1:]}
)
def test_nan_is_refused(columns, call):
    for column in columns:
        frame = with_value(FRAME.cast({column: pl.Float64}), column, math.nan)
        refused(rf"'{column}' holds NaN.*fill_nan\(None\)", call, frame)


@over(SCORING | SEARCHES)
@pytest.mark.parametrize(
    ("option", "bad"),
    [("weight", -2.0), ("weight", math.inf), ("weight", math.nan), ("count", 0.5), ("count", -1)],
)
def test_bad_weights_and_counts_are_refused(columns, call, option, bad):
    frame = with_value(FRAME.cast({"times": pl.Float64}), "times", bad)
    refused("'times' holds", call, frame, **{option: "times"})


@over(SCORING)
def test_counts_equal_expanded_rows(columns, call):
    same(call(FRAME, str, count="times"), call(expanded(FRAME), str), 1e-6)


@over(QUERIES)
def test_whole_weights_give_the_estimates_of_counts(columns, call):
    weighted, counted = call(FRAME, str, weight="times"), call(FRAME, str, count="times")
    estimates = [
        "accuracy",
        "kappa",
        "tp",
        "auc",
        "threshold",
        "proportion",
        "mse",
        "r2",
        "estimate",
    ]
    shared = [name for name in estimates if name in counted]
    same(weighted.select(shared), counted.select(shared), check_dtypes=False)


@over(QUERIES)
def test_equal_weights_change_nothing(columns, call):
    weighted = call(FRAME.with_columns(w=2.5), str, weight="w")
    sums = ["tp", "fp", "fn", "tn", "n", "aic", "bic", "rse", "cost", "positives"]
    same(weighted.drop(sums, strict=False), call(FRAME, str).drop(sums, strict=False))


@over(OF_CLASSES)
def test_the_positive_class_is_never_guessed(columns, call):
    words = pl.col("y", "label").replace_strict(
        {True: "fraud", False: "ok"}, return_dtype=pl.String
    )
    frame = FRAME.with_columns(words)
    if call is not QUERIES["confusion_matrix"][1]:
        refused("positive.*'fraud', 'ok'", call, frame)
    refused("'froud' is not among.*Did you mean 'fraud'", call, frame, positive="froud")
    refused("cannot occur", call, frame, positive=1)
    refused("'Ok' and 'ok'", call, with_value(frame, "y", pl.lit("Ok")), positive="fraud")


@over(OF_CLASSES)
@pytest.mark.parametrize(
    "dtype", [pl.Int8, pl.Float32, pl.String, pl.Categorical, pl.Enum(["0", "1"])]
)
def test_label_types_agree(columns, call, dtype):
    labels = pl.col("y", "label").cast(pl.Int8)
    is_text = dtype not in (pl.Int8, pl.Float32)
    frame = FRAME.with_columns((labels.cast(pl.String) if is_text else labels).cast(dtype))
    numbers = pl.selectors.float()
    found = call(frame, str, positive="1" if is_text else None)
    same(found.select(numbers), call(FRAME, str).select(numbers))


@over({name: call for name, call in CALLS.items() if call[0][-1] != "label"})
def test_numbers_as_text_are_refused(columns, call):
    frame = FRAME.with_columns(pl.col(columns[-1]).cast(pl.String).str.replace(r"\.", ","))
    refused(f"'{columns[-1]}' holds text.*decimal_comma", call, frame)


@over(CALLS | SEARCHES)
@pytest.mark.parametrize(
    "names",
    [
        ["*", "^x$", "a.b c"],
        ["count", "mass", "truth"],
        ["key 0", "1", "rows"],
        ["x0", "y", "group"],
        ["__import__('os')", "<b>", "é\n"],
    ],
    ids=str,
)
def test_any_column_name_works(columns, call, names):
    mapping = dict(zip(columns, names, strict=False))
    frame = FRAME.select(columns).rename(mapping).with_columns(x=0)
    same(call(frame, mapping.get), call(FRAME, str))


@over(SCORING | SEARCHES)
@pytest.mark.parametrize("key", ["*", "^x$", "key 0", "count", "group", "table", "hits", "label_"])
def test_any_key_name_works(columns, call, key):
    found = call(FRAME.rename({"g": key}), str, by=key)
    same(found.rename({key: "g"}, strict=False), call(FRAME, str, by="g"))


@over(CALLS | SEARCHES)
def test_a_misspelt_column_gets_a_suggestion(columns, call):
    frame = FRAME.rename({columns[0]: "outcome"}).lazy()
    with pytest.raises(ml.MlevalError, match=r"no column 'outcom'\. Did you mean 'outcome'"):
        call(frame, lambda name: "outcom" if name == columns[0] else name)


@over(QUERIES | SEARCHES)
@pytest.mark.parametrize("by", [None, "g"])
def test_lazy_queries_read_nothing_until_collected_and_then_only_their_columns(
    columns, call, by, tmp_path
):
    path = tmp_path / "scores.parquet"
    query = call(pl.scan_parquet(path, schema=FRAME.schema), str, by=by)
    schema = query.collect_schema()
    FRAME.write_parquet(path)
    # Drift reads its frames in steps of its own, which a plan's text does not show.
    if call is not SEARCHES["drift"][1]:
        assert f"PROJECT {len(columns) + bool(by)}/{FRAME.width} COLUMNS" in query.explain()
    for engine in ("in-memory", "streaming"):
        same(query.collect(engine=engine), call(FRAME, str, by=by))
    assert query.collect().schema == schema


@over(QUERIES | SEARCHES)
def test_later_steps_do_not_change_the_result(columns, call):
    whole, query = call(FRAME, str, by="g"), call(FRAME.lazy(), str, by="g")
    same(query.filter(g="b"), whole.filter(g="b"))
    same(query.slice(1, 2), whole.slice(1, 2))
    assert query.select(pl.len()).collect().item() == len(whole)


@over(QUERIES)
def test_groups_equal_a_loop_of_filters(columns, call):
    frame = with_value(FRAME, "g", None, 40).with_columns(late=pl.col("customer") > 30)
    keys = frame.select("g", "late").unique().sort("g", "late").rows()
    parts = [
        call(frame.filter(pl.col("g").eq_missing(g), late=late), str).select(
            pl.lit(g, pl.String).alias("g"), pl.lit(late).alias("late"), pl.all()
        )
        for g, late in keys
    ]
    same(call(frame.reverse(), str, by=["g", "late"]), pl.concat(parts))


@over(QUERIES)
def test_a_degenerate_group_does_not_stop_the_others(columns, call):
    odd = [
        FRAME[:1].with_columns(g=pl.lit("x")),
        with_value(FRAME[:3], columns[0], None, 3).with_columns(g=pl.lit("z")),
    ]
    found = call(pl.concat([FRAME, *odd]), str, by="g")
    same(found.filter(pl.col("g") < "x"), call(FRAME, str, by="g"))
    assert not found.select(pl.any_horizontal(pl.selectors.float().is_nan().any())).item()
    assert "note" not in found or found.filter(g="z")["note"].str.contains("no rows").all()


@over(QUERIES)
@pytest.mark.parametrize("words", [False, True])
def test_an_empty_frame(columns, call, words):
    frame = FRAME.cast({"y": pl.String, "label": pl.String}) if words else FRAME
    assert call(frame.clear(), str, by="g").is_empty()
    found = call(frame.clear(), str)
    assert found.columns == call(FRAME, str).columns
    assert "n" not in found or found["n"].sum() == 0
    assert "note" not in found or found["note"].str.contains("no rows").all()


@over(QUERIES | SEARCHES)
def test_a_key_that_collides_with_the_result_is_refused(columns, call):
    name = call(FRAME, str).columns[1]
    with pytest.raises(ml.MlevalError, match=f"key '{name}' has the name of a column"):
        call(FRAME.rename({"g": name}).lazy(), str, by=name)


@over(CALLS | SEARCHES)
def test_chunks_and_narrow_types_do_not_matter(columns, call):
    narrow = FRAME.cast({pl.Float64: pl.Float32})
    chunked = pl.concat(narrow.iter_slices(7), rechunk=False)
    same(call(chunked, str), call(narrow.cast({pl.Float32: pl.Float64}), str))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FRAME.mleval.evaluate("y", "rocauc", score="p"), "Did you mean 'roc_auc'"),
        (lambda: FRAME.mleval.confusion("y", "label", average="macros"), "Did you mean 'macro'"),
        (lambda: FRAME.mleval.compare("y", ["p", "q"], adjust="Holms"), "Did you mean 'holm'"),
        (lambda: FRAME.mleval.fit("y ~ p", "forrest"), "Did you mean 'forest'"),
        (lambda: FRAME.mleval.lm("amount ~ p", vcov="hc3"), "Did you mean 'HC3'"),
        (lambda: FRAME.mleval.glm("y ~ p", "binomal"), "Did you mean 'binomial'"),
        (lambda: FRAME.mleval.lm("amount ~ . - gues"), "Did you mean 'guess'"),
        (lambda: FRAME.mleval.lm("amount ~ lgo(p)"), "Did you mean 'log'"),
        (
            lambda: FRAME.mleval.cross_validate("y ~ p", "tree", grid={"maxdepth": [1]}),
            "'max_depth'",
        ),
        (lambda: FRAME.mleval.auc("y", "p", confidence=95), "confidence must be"),
        (lambda: ml.auc(FRAME.to_dict(), "y", "p"), "Expected a polars DataFrame"),
        (lambda: FRAME.mleval.auc(FRAME["y"], "p"), "column name or a polars expression"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(ml.MlevalError, match=message):
        call()


def test_an_id_column_is_refused():
    frame = scored(12_000).with_columns(id=pl.format("c{}", pl.int_range(pl.len())))
    for call in [
        lambda: pl.select(id=pl.int_range(100_001)).mleval.confusion("id", "id"),
        lambda: frame.mleval.confusion_matrix("id", "id"),
        lambda: frame.mleval.classification_report("y", "label", by="id"),
        lambda: frame.mleval.lm("amount ~ id"),
        lambda: frame[:50].mleval.glm("y ~ id"),
        lambda: frame.mleval.fit("id ~ p", "lda"),
        lambda: frame.mleval.cross_validate("y ~ id", "tree"),
        lambda: frame.mleval.kfold(stratify="id"),
        lambda: frame.mleval.fairness("y", "id", predicted="label"),
        lambda: frame.mleval.weak_slices("y", ["id"], predicted="label"),
        lambda: frame.mleval.drift(frame, ["id"]),
        lambda: frame.mleval.leaderboard("amount", model="id", item="g"),
    ]:
        with pytest.raises(ml.MlevalError, match="an ID"):
            call()
