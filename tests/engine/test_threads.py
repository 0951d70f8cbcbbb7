import subprocess
import sys

from tests.support import ROOT

# Enough rows in each group for every call to use its threads.
INSIDE_A_QUERY = """
import polars as pl, polars_mleval
from tests.support import scored

def calls(rows):
    on = rows.struct.unnest().mleval
    on.compare("y", ["p", "q"], metric=["roc_auc", "brier", "ks"])
    on.compare("y", ["p", "q"], by="g", weight="w")
    on.drift(scored(), ["p", "g"])
    on.weak_slices("y", ["q", "g"], predicted="label")
    on.lm("amount ~ guess + g", cluster="customer")
    return len(on.kfold(stratify="g"))

frame = scored(4 * 150_000, decimals=6)
each = pl.struct(pl.all()).map_batches(calls, pl.Int64, returns_scalar=True)
print(frame.group_by(part=pl.int_range(pl.len()) % 4).agg(n=each)["n"].sum())
"""


def test_calls_inside_a_polars_query_do_not_wait_for_its_threads():
    command = [sys.executable, "-c", INSIDE_A_QUERY]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert ran.stdout.strip() == "600000", ran.stderr
