"""How good is a model, and how sure is that answer? Model evaluation for polars.

Importing the package registers `.mleval` on DataFrame, LazyFrame and Expr. Each function whose
first parameter is a frame or the truth is also a method there.

Shared parameters
-----------------
frame : DataFrame or LazyFrame
    The rows to use. With `df.mleval`, this is `df`.
truth : str or Expr
    The column of observed values.
metrics : str, Metric or a list of them
    Names of metrics, such as "roc_auc", or what `ml.metric` and `ml.mean_metric` give.
by : str, Expr or a list of them, optional
    Compute a result for each group of these keys. The keys are the first columns of the result,
    which is sorted by them. A null key is a group of its own.
positive : bool, int or str, optional
    The positive class. Boolean and 0/1 labels do not need it.
average : str, default "auto"
    How to combine classes. "auto" scores the positive class if there is one, and otherwise takes
    the "macro" average, in which all classes count alike. "weighted" counts each class by its
    rows, and "micro" pools the classes' counts.
threshold : float, optional
    Treat the prediction as a score, and call a row positive where `score >= threshold`.
weight : str or Expr, optional
    Each row's importance or sampling weight. Use it for down-sampled or survey data.
count : str or Expr, optional
    The number of identical, observed rows that each row stands for. Every result equals that
    of the expanded rows.
cluster : str or Expr, optional
    A key, such as a customer, whose rows are not independent of each other. Intervals and tests
    then allow for that.
time : str or Expr, optional
    The date or position in time of rows whose errors may carry over from one time to the next.
    Intervals and tests then allow for that. Rows may come in any order, and share a time.
method : {"auto", "bootstrap"}, default "auto"
    "auto" gives each metric's own interval, which needs no random draws. "bootstrap" resamples
    the rows, or the clusters.
resamples : int, default 1000
    How many resamples a bootstrap draws.
confidence : float, default 0.95
    The confidence level of the intervals.
seed : int, default 0
    The seed of any random draws. The same seed gives the same result.
**parameters : optional
    The metrics' own parameters, such as `beta=`, `quantile=`, `bins=`, `k=` or `query=`. Each goes
    to the metrics that have it.
"""

import lazy_loader

from polars_mleval import namespace as namespace

# The public names are listed in __init__.pyi, and each loads when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
