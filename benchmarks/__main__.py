"""Print the benchmark tables. Name groups, such as `ranking` or `memory`, to run only those."""

import argparse

from benchmarks import main_jobs, memory, wide_jobs
from benchmarks.harness import HEADER, row

groups = {group.__name__: group for group in main_jobs.GROUPS + wide_jobs.GROUPS}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", help=", ".join([*groups, "memory"]))
parser.add_argument("--match", default="", help="only jobs whose name holds this text")
arguments = parser.parse_args()

print(HEADER)
for name in arguments.groups or [*groups, "memory"]:
    if name == "memory":
        memory.report()
    else:
        for job in groups[name]():
            if arguments.match in job.name:
                print(row(job), flush=True)
