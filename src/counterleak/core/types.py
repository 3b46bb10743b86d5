"""Short names for array types and callbacks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

# Told the name of each long step as it starts.
Progress = Callable[[str], None]
# Told what the user must not miss: where a file went, or what something costs.
Notify = Callable[[str], None]
