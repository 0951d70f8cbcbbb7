"""Print the rates of every design. Name modules, such as `metrics`, to run only those."""

import argparse
import pkgutil
from importlib import import_module

import simulations

found = {module.name for module in pkgutil.iter_modules(simulations.__path__)}
modules = sorted(found - {"__main__", "rates"})
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("modules", nargs="*", help=", ".join(modules))
parser.add_argument("--trials", type=int, default=1000)
parser.add_argument("--match", default="", help="only designs whose name holds this text")
arguments = parser.parse_args()

print("| Design | Subject | Rate | Percent | Trials | Limit |\n|---|---|---|--:|--:|---|")
for name in arguments.modules or modules:
    module = import_module(f"simulations.{name}")
    for design in module.DESIGNS:
        if arguments.match in design:
            for rate in module.run(design, arguments.trials):
                missed = " **missed**" if rate.trials and rate.shortfall > 0 else ""
                print(
                    f"| {design} | {rate.subject} | {rate.kind} | {rate.percent:.1f} "
                    f"| {rate.trials:,} | {rate.limit:g}{missed} |",
                    flush=True,
                )
