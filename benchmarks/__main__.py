"""Print the benchmark tables. Name groups, such as `ranking` or `memory`, to run only those."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks import memory, surface
from benchmarks.harness import HEADER, row

files = sorted(Path(__file__).parent.glob("*_jobs.py"))
modules = [import_module(f"benchmarks.{file.stem}") for file in files]
groups = {group.__name__: group for module in modules for group in module.GROUPS}
tables = {"surface": surface.report, "memory": memory.report}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", help=", ".join([*groups, *tables]))
parser.add_argument("--match", default="", help="only jobs whose name holds this text")

# A Dask worker imports this file again.
if __name__ == "__main__":
    arguments = parser.parse_args()
    print(HEADER)
    for name in arguments.groups or [*groups, *tables]:
        if name in tables:
            tables[name](arguments.match)
            continue
        for job in groups[name]():
            if arguments.match in job.name:
                print(row(job), flush=True)
