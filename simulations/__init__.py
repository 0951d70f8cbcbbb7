"""How often intervals hold the truth, and how often tests and findings are wrong.

Each module but `rates` has `DESIGNS`, the names of its kinds of data, and `run(design, trials)`,
which yields a `Rate` for each thing that it measures on them.
"""
