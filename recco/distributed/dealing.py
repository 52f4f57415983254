"""Dealing a log's rows out by ranges of user id, with about as many ratings in each range.

The ranges follow the order of `Ids`. So the shards' users, end to end, are those of one machine,
and a log that is already in order hardly moves.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recco.compute.arrays import UNKNOWN, Ints
from recco.distributed.pieces import Piece
from recco.distributed.tasks import Task, later
from recco.ratings.buffers import as_id_column
from recco.tables.cells import TEXT, Batch, as_flags
from recco.tables.ids import Ids, id_text

SAMPLED_PER_SHARD = 5000
"""Rows from which the ranges are chosen. They make the shards even to within about 2%."""
NOT_A_NUMBER = np.iinfo(np.int32).max
"""As an id's number of digits, this puts it after every whole number."""


class _Sample(NamedTuple):
    users: Any
    weight: float
    """How many rows each stands for."""


def deal(pieces: Sequence[Task], n_shards: int) -> list[Task]:
    """For each piece, a dict from the number of a shard to that shard's rows, if it has any."""
    n_sampled = math.ceil(SAMPLED_PER_SHARD * n_shards / len(pieces))
    samples = [later(partial(_samples, n_sampled), piece) for piece in pieces]
    firsts = later(partial(_first_users, n_shards), samples)
    return [later(_split, firsts, piece) for piece in pieces]


def _samples(n_sampled: int, piece: Piece) -> list[_Sample]:
    samples, rng = [], np.random.default_rng(0)  # a piece that is lost must come back the same
    for batch, roles in piece.batches:
        size = min(len(batch), math.ceil(n_sampled * len(batch) / len(piece)))
        users = roles.cells(batch, "user").take(rng.choice(len(batch), size, replace=False))
        texts = as_id_column(users, "user").to_numpy(zero_copy_only=False)
        samples.append(_Sample(texts, len(batch) / size))
    return samples


def _first_users(n_shards: int, by_piece: list[list[_Sample]]) -> pa.Array:
    """The id at which each shard but the first begins. Too few users make fewer shards."""
    samples = [sample for own in by_piece for sample in own]
    ids, users = Ids.encode(np.concatenate([np.empty(0, object), *(s.users for s in samples)]))
    weights = np.repeat([s.weight for s in samples], [len(s.users) for s in samples])
    n_ratings = np.bincount(users[users != UNKNOWN], weights[users != UNKNOWN])
    middles = np.cumsum(n_ratings) - n_ratings / 2
    cuts = np.unique(np.searchsorted(middles, n_ratings.sum() * np.arange(1, n_shards) / n_shards))
    return pa.array(ids.texts[cuts[(cuts > 0) & (cuts < len(ids))]], TEXT)


def _split(firsts: pa.Array, piece: Piece) -> dict[int, Piece]:
    shares: dict[int, Piece] = {}
    for batch, roles in piece.batches:
        owners = _owners(roles.cells(batch, "user"), firsts)
        counts = np.bincount(owners)
        by_owner = np.split(np.argsort(owners, kind="stable"), np.cumsum(counts))
        for owner in np.flatnonzero(counts).tolist():
            rows, own = by_owner[owner], batch
            if len(rows) < len(batch):
                own = Batch([column.take(rows) for column in batch.columns], batch.lines[rows])
            shares.setdefault(owner, Piece([])).batches.append((own, roles))
    return shares


def _owners(users: pa.Array, firsts: pa.Array) -> Ints:
    """The shard of each row, by a binary search in Arrow, since ids in Python would be slow."""
    owner_type = np.min_scalar_type(len(firsts))  # NumPy sorts narrow integers in linear time
    if not len(firsts):
        return np.zeros(len(users), owner_type)
    users = users if pa.types.is_integer(users.type) else as_id_column(users, "user")
    encoded = users.dictionary_encode(null_encoding="encode")
    texts = _id_texts(encoded.dictionary.cast(TEXT).fill_null(""))
    digits, first_digits = _n_digits(texts), _n_digits(firsts)
    owners = np.zeros(len(texts), np.int64)
    for power in reversed(range(len(firsts).bit_length())):
        tried = np.minimum(owners + 2**power, len(firsts))
        more_digits = digits - first_digits[tried - 1]
        not_before = as_flags(pc.greater_equal(texts, firsts.take(tried - 1)))
        owners = np.where((more_digits > 0) | ((more_digits == 0) & not_before), tried, owners)
    return owners.astype(owner_type)[encoded.indices.to_numpy()]


def _id_texts(texts: pa.Array) -> pa.Array:
    """`id_text` of each. It changes no printable ASCII but for spaces at the ends."""
    is_plain = pc.ascii_is_printable(texts)
    is_odd = pc.invert(pc.and_(is_plain, pc.equal(texts, pc.ascii_trim_whitespace(texts))))
    respelt = pa.array(map(id_text, texts.filter(is_odd).to_pylist()), TEXT)
    return pc.replace_with_mask(texts, is_odd, respelt) if len(respelt) else texts


def _n_digits(texts: pa.Array) -> Ints:
    lengths = pc.utf8_length(texts).to_numpy()
    return np.where(as_flags(pc.utf8_is_decimal(texts)), lengths, NOT_A_NUMBER)
