"""Short names for array types and callbacks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

# Called with the name of each long step as it starts.
Progress = Callable[[str], None]
# Called with a message that the user must see, such as where a file went or what a step costs.
Notify = Callable[[str], None]
