"""Names for the arrays that this package passes around. All have one dimension."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[Any]  # of any width, such as indices, counts or codes
Numbers = NDArray[Any]  # floats or integers, such as times, which are integers in nanoseconds
TextIds = NDArray[np.object_]  # ids as a file writes them, each a `str`
# A column of any of RecBole's types: numbers, texts, or an array for each row.
FieldValues = NDArray[Any]
