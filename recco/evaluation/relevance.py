"""What top-N lists are asked to find, and whether there is enough of it to judge them."""

from dataclasses import dataclass

import numpy as np

from recco.errors import ReccoError, check_count, check_number
from recco.interop.rankers import LIKED_FROM, liked_threshold
from recco.ratings import Ratings

MAX_TOP = 1_000_000_000
MIN_USERS = 10
"""With fewer, one lucky hit moves nDCG by more than good and bad models differ."""


@dataclass(frozen=True)
class TopN:
    n: int
    liked: float
    """A test rating of at least this makes an item relevant."""
    n_users: int
    """The test users who have a relevant item."""

    @classmethod
    def of(cls, n: int, liked: float | None, ratings: Ratings, tested: Ratings) -> "TopN":
        """`liked` defaults to the top quarter of the scale of `ratings`."""
        if liked is None:
            liked = liked_threshold(ratings.scale)
            if ratings.scale.levels and tested.scale.levels:
                # The same likes under a plainer name: 8 on 1 to 10, and not 7.75.
                levels = (*ratings.scale.levels, *tested.scale.levels)
                liked = min((level for level in levels if level >= liked), default=liked)
        n_users = len(np.unique(tested.users[tested.values >= liked]))
        if n_users < MIN_USERS:
            raise ReccoError(_too_few(tested, liked, n_users))
        return cls(int(n), float(liked), n_users)


def check_list_options(top: int | None, liked: float | None) -> None:
    if top is not None:
        check_count("top", top, 1, MAX_TOP)
    elif liked is not None:
        raise ReccoError("A liked rating is what top-N lists look for. Add --top (top= in Python).")
    if liked is not None:
        check_number("liked", liked, -np.inf)


def _too_few(tested: Ratings, liked: float, n_users: int) -> str:
    cause = f"No test rating is {liked:g} or more, so a list has nothing to find."
    if n_users:
        cause = (
            f"Only {n_users} of the {tested.n_users:,} test users gave a rating of {liked:g} or "
            f"more, and scoring lists takes at least {MIN_USERS} such users."
        )
    quartile = np.quantile(tested.values, LIKED_FROM, method="higher")
    cure = "Test on more users."
    if tested.n_users >= MIN_USERS:
        cure = "Lower --liked (liked= in Python)"
        cure += f": a quarter of the test ratings reach {quartile:g}." if quartile < liked else "."
    return f"{cause} {cure}"
