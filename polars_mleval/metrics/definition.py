"""Shim."""

from polars_mleval.engine.metric import Metric as Metric
from polars_mleval.kernels.segments import defined as defined
