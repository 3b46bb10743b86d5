"""Compile JAX programs and cache them between runs. Import this lazily, as JAX loads slowly."""

from collections.abc import Callable
from typing import Any

import jax
import platformdirs

_config: Any = jax.config
if _config.jax_compilation_cache_dir is None:
    _folder = platformdirs.user_cache_path("counterleak") / "jax"
    _config.update("jax_compilation_cache_dir", str(_folder))
    _config.update("jax_compilation_cache_max_size", 256 * 2**20)
    _config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


# Waiting for one call before the next keeps its inputs from piling up in memory.
finished: Callable[[Any], Any] = jax.block_until_ready


def jit(function: Callable[..., Any], *static: str) -> Callable[..., Any]:
    """Compile `function` once for each set of shapes and of values of the `static` arguments."""
    return jax.jit(function, static_argnames=static)
