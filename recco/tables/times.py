"""How times are held: as datetime64 in a log, and as days since 1970 in the engines."""

import numpy as np
from numpy.typing import NDArray

from recco.compute.arrays import Floats

Times = NDArray[np.datetime64]

TIME = np.dtype("datetime64[us]")
DAY = 86_400e6
"""In the unit of TIME."""
EPOCH = np.datetime64(0, "us")


def as_days(times: Times) -> Floats:
    """Days since 1970, as engines take times. A blank is NaN."""
    return np.asarray(times, TIME).view("m8[us]") / np.timedelta64(1, "D")  # with one allocation


def from_days(days: Floats) -> Times:
    return (days * DAY).round().astype(TIME)


def as_seconds(times: Times) -> Floats:
    """Seconds since 1970. Times that give only an order are stored as so many seconds."""
    return (times - EPOCH) / np.timedelta64(1, "s")
