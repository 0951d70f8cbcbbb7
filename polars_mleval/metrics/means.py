"""Shim."""

from polars_mleval.inputs.cells import cell_sums as cell_sums
from polars_mleval.inputs.cells import counted as counted
from polars_mleval.inputs.cells import merged as merged
from polars_mleval.inputs.cells import total as total
from polars_mleval.inputs.cells import total_mass as total_mass
