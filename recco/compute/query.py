"""What a model is asked about, and when."""

from __future__ import annotations

from dataclasses import dataclass

from recco.compute.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Query:
    """Users and items as positions, either of which may be UNKNOWN, and a time for each pair."""

    users: Ints
    items: Ints
    times: Floats | None = None
    """Days since 1970. None leaves time out."""

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, pairs: slice | Ints | Bools) -> Query:
        times = None if self.times is None else self.times[pairs]
        return Query(self.users[pairs], self.items[pairs], times)
