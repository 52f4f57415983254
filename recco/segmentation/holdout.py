"""Which ratings are kept from the clusters, to check them."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from recco.compute.arrays import Bools
from recco.ratings import Ids, Ratings

HELD_OUT_SHARE = 0.2


def is_held_out(ratings: Ratings) -> Bools:
    """A mask over `ratings.triples`, drawn by a hash of each rating's two ids.

    No seed has a say, so nobody can fish for a lucky set. A rating also stays on its side as the
    log grows, so last month's clusters have never seen this month's held-out ratings.
    """
    cells = ratings.triples
    users, items = _hashes(ratings.user_ids, b"user"), _hashes(ratings.item_ids, b"item")
    mixed = users[cells.rows] ^ items[cells.columns]
    # The finaliser of SplitMix64, as an exclusive or alone would hold out whole blocks.
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed < np.uint64(HELD_OUT_SHARE * 2**64)


def _hashes(ids: Ids, side: bytes) -> NDArray[np.uint64]:
    digests = (
        hashlib.blake2b(text.encode(errors="replace"), digest_size=8, person=side).digest()
        for text in ids
    )
    return np.frombuffer(b"".join(digests), "<u8")
