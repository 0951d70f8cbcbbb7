"""The error type, and the wording that errors share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_LISTED = 10
_LONGEST_SHOWN = 80


class MlevalError(ValueError):
    """Input that would give a wrong or meaningless number."""


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."


def listing(values: Iterable[object]) -> str:
    """The first few values, quoted, and how many more there are."""
    items = list(values)
    text = ", ".join(shown(item) for item in items[:_LISTED])
    return text if len(items) <= _LISTED else f"{text} and {len(items) - _LISTED:,} more"


def suggestion(wrong: object, choices: Sequence[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    folded = {choice.strip().casefold(): choice for choice in choices}
    nearest = get_close_matches(str(wrong).strip().casefold(), folded, n=1)
    if nearest:
        return f"Did you mean {shown(folded[nearest[0]])}?"
    return f"Choose from {listing(choices)}."
