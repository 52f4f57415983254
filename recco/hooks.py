"""What a lower layer needs from a higher one. The package's `__init__` supplies it."""

from collections.abc import Callable
from typing import Any

read_attribute_file: Callable[[Any, str], Any]
"""(path, "user" or "item") -> `RawTable`. Files are read in `io`, which builds on `ratings`."""
