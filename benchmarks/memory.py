"""Peak memory on a 200M-row Parquet scan, and the time of an import. Each runs in a new process."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.data import LARGE, scored

FILES = 20
CALLS = {
    "`confusion`": 'scan.mleval.confusion("y", "label").collect()',
    "`confusion`, 1,000 groups": 'scan.mleval.confusion("y", "label", by="g").collect()',
    "`regression`": 'scan.mleval.regression("amount", "guess").collect()',
    "`regression`, weights": 'scan.mleval.regression("amount", "guess", weight="w").collect()',
    "`regression`, 1,000 groups": 'scan.mleval.regression("amount", "guess", by="g").collect()',
    "`lm`, 4 predictors": 'scan.mleval.lm("amount ~ guess + p + w + y").statistics',
    "`auc`": 'scan.mleval.auc("y", "p").collect()',
}
SCRIPT = """
import sys, time, polars as pl, polars_mleval
scan, start = pl.scan_parquet(sys.argv[1]), time.perf_counter()
assert ({call})["n"].sum() == {rows}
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


def report():
    seconds = min(_numbers(IMPORT)[0] for _ in range(5))
    print(f"\n`import polars_mleval` adds {seconds * 1000:.0f} ms.\n")
    print("| On a 200M-row Parquet scan | Seconds | Peak MB | Bytes a row |\n|---|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        for seed in range(FILES):
            rows = scored(LARGE, seed=seed).drop("logit", "q", "many")
            rows.write_parquet(Path(folder, f"{seed}.parquet"), compression="lz4")
        for name, call in CALLS.items():
            seconds, peak = _numbers(SCRIPT.format(call=call, rows=FILES * LARGE), folder)
            print(
                f"| {name} | {seconds:.1f} | {peak / 1e6:,.0f} | {peak / FILES / LARGE:.1f} |",
                flush=True,
            )
