"""Peak memory on a 100M-row Parquet scan, and the time of an import. Each runs in a new process."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.data import LARGE, scored

FILES = 10
GIGABYTE = 1000
# Each call, and its target in MB.
CALLS = {
    "`confusion`": ('confusion("y", "label")', GIGABYTE),
    "`confusion`, 1,000 groups": ('confusion("y", "label", by="g")', GIGABYTE),
    "`regression`": ('regression("amount", "guess")', GIGABYTE),
    "`regression`, weights": ('regression("amount", "guess", weight="w")', GIGABYTE),
    "`evaluate` of F1 and Brier": (
        'evaluate("y", ["f1", "brier"], predicted="label", score="p")',
        GIGABYTE,
    ),
    "The same, weights and 1,000 clusters": (
        'evaluate("y", ["f1", "brier"], predicted="label", score="p", weight="w", cluster="g")',
        GIGABYTE,
    ),
    "`compare` of log loss": ('compare("y", ["p", "q"], metric="log_loss")', GIGABYTE),
    "`fairness`": ('fairness("y", pl.col("g") % 5, predicted="label")', GIGABYTE),
    "`drift`, 3 columns": ('drift(scan.head(1_000_000), ["p", "amount", "w"])', GIGABYTE),
    "`holdout` by `id`, then a count": ('holdout(id="g").group_by("split").len()', GIGABYTE),
    "`holdout`, then a count": ('holdout().group_by("split").len()', 1600),
    "`lm`, 4 predictors": ('lm("amount ~ guess + p + w + y").statistics', GIGABYTE),
    "`auc`": ('auc("y", "p")', 4000),
    "`classification_report`": ('classification_report("y", "label", "p").frames["auc"]', 4700),
}
SCRIPT = """
import sys, time, polars as pl, polars_mleval
scan, start = pl.scan_parquet(sys.argv[1]), time.perf_counter()
assert len(scan.mleval.{call}.lazy().collect())
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start, int(peak.split()[1]) * 1024)
"""
IMPORT = (
    "import polars, time; start = time.perf_counter(); import polars_mleval; "
    "print(time.perf_counter() - start)"
)


def _numbers(*arguments):
    return [
        float(word) for word in subprocess.check_output([sys.executable, "-c", *arguments]).split()
    ]


def report(match):
    seconds = min(_numbers(IMPORT)[0] for _ in range(5))
    print(f"\n`import polars_mleval` adds {seconds * 1000:.0f} ms.\n")
    print("| On a 100M-row Parquet scan | Seconds | Peak MB | Target |\n|---|--:|--:|---|")
    with TemporaryDirectory() as folder:
        for seed in range(FILES):
            rows = scored(LARGE, seed=seed).drop("logit", "many")
            rows.write_parquet(Path(folder, f"{seed}.parquet"), compression="lz4")
        for name, (call, target) in CALLS.items():
            if match in name:
                seconds, peak = _numbers(SCRIPT.format(call=call), folder)
                verdict = "met" if peak / 1e6 <= target else "**missed**"
                cells = f"{name} | {seconds:.1f} | {peak / 1e6:,.0f} | {target:,} MB {verdict}"
                print(f"| {cells} |", flush=True)
