"""How good is a model, and how sure is that answer? Model evaluation for polars.

Importing the package registers `.mleval` on DataFrame, LazyFrame and Expr.
"""

import lazy_loader

from polars_mleval import namespace as namespace

# The public names are listed in __init__.pyi, and each loads when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
