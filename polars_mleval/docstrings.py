"""Copies the description of each shared parameter from the package's docstring into a call's."""

import re
from collections.abc import Callable
from textwrap import indent
from typing import Any, TypeVar

import polars_mleval

F = TypeVar("F", bound=Callable[..., Any])

_ENTRY = re.compile(r"^\**(\w+) : .+\n(?:    .+\n)+", re.MULTILINE)
_POINTER = re.compile(r"^( *)(\w+(?:, \w+)*)\n +Shared; see `help\(ml\)`\.\n", re.MULTILINE)
_SHARED = {entry[1]: entry[0] for entry in _ENTRY.finditer(polars_mleval.__doc__ or "")}


def with_shared_parameters(function: F) -> F:
    """Spell out each entry of the Parameters section that says "Shared; see `help(ml)`."."""

    def spelled_out(pointer: re.Match[str]) -> str:
        return indent("".join(_SHARED[name] for name in pointer[2].split(", ")), pointer[1])

    function.__doc__ = _POINTER.sub(spelled_out, function.__doc__ or "")
    return function
