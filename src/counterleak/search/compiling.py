"""Compile a kernel with Numba, and keep the result between runs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function, **options: Any) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))
    except RuntimeError:
        # Numba refuses to cache where no folder is writable, as in a locked-down container.
        return cast(Function, numba.njit(nogil=True, **options)(function))
