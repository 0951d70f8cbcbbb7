"""A progress bar for long work: on a terminal or in a notebook, and nowhere else."""

import sys
from typing import Any

_SECONDS_BEFORE_SHOWN = 1.5


def progress(total: int, unit: str) -> Any:
    from tqdm import tqdm

    # None leaves it to tqdm, which is silent unless stderr is a terminal.
    disable = False if "ipykernel" in sys.modules else None
    return tqdm(
        total=total, unit=f" {unit}", delay=_SECONDS_BEFORE_SHOWN, leave=False, disable=disable
    )
