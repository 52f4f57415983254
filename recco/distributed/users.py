"""Work that needs the users of all shards at once. One worker does it, so the client need not."""

import copy
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recco.attributes.files import raw_table
from recco.compute.covariates import Covariates
from recco.distributed.pieces import shared_name
from recco.distributed.shard import Shard, as_ids
from recco.distributed.tasks import Task, fetch, keep, later
from recco.errors import ReccoWarning, warn
from recco.ratings import Attributes, Encoding, Ids, as_attributes


class Join(NamedTuple):
    """How a table of attributes met the ids of a log."""

    kinds: str
    """Its columns and their kinds, in words."""
    n_rows: int
    n_rated: int
    """Its rows whose ids have ratings."""

    @classmethod
    def of(cls, table: Attributes, rated: Ids) -> "Join":
        return cls(table.describe_kinds(), len(table), table.count_among(rated))


class UserTable(NamedTuple):
    """The users' attributes, which wait on a worker until the model is gathered."""

    packed: Task
    join: Join

    def gathered(self) -> tuple[Attributes, Encoding]:
        ((table, encoding),) = fetch([self.packed])
        return Attributes.unpack(*table), encoding


class _Joined(NamedTuple):
    packed: tuple[Any, Encoding]
    covariates: list[Covariates]
    report: tuple[Join, list[str]]
    """With the warnings that the table gave rise to."""


def refuse_two_spellings(shards: Sequence[Task]) -> None:
    """`Ids.refuse_mangled` across shards. Only ids such as 7.0 or müller, and their twins, move."""
    odd = later(pa.concat_arrays, [later(_odd_ids, shard) for shard in shards])
    fetch([later(_refuse_mangled, odd, [later(_twins, odd, shard) for shard in shards])])


def with_user_table(
    shards: Sequence[Task], source: Any, options: dict[str, Any]
) -> tuple[list[Task], UserTable]:
    """The shards with their users' covariates, under the encoding that one machine would learn."""
    if hasattr(source, "to_delayed"):
        table = later(pd.concat, source.to_delayed())
    else:
        source = shared_name(source) if isinstance(source, str | os.PathLike) else source
        table = later(partial(copy.copy, source))
    user_ids = [later(attrgetter("user_ids"), shard) for shard in shards]
    joined = later(partial(_joined, options), table, user_ids)
    rows = [later(partial(_covariates_of, number), joined) for number in range(len(shards))]
    packed, report, *rows = keep([joined.packed, joined.report, *rows])
    ((join, notes),) = fetch([report])
    for note in notes:
        warn(note)
    shards = [later(_with_covariates, *pair) for pair in zip(shards, rows, strict=True)]
    return keep(shards, apart=True), UserTable(packed, join)


def opened_table(noun: str, options: dict[str, Any], source: Any) -> Any:
    """A table as `as_attributes` takes it, read with the log's `options` for dates and encoding."""
    if isinstance(source, Attributes):
        return source
    return raw_table(source, noun, options.get("dates"), legacy_encoding=options.get("encoding"))


def _odd_ids(shard: Shard) -> pa.Array:
    ids = shard.user_ids
    return ids.filter(pc.or_(pc.ends_with(ids, ".0"), pc.invert(pc.string_is_ascii(ids))))


def _twins(odd: pa.Array, shard: Shard) -> pa.Array:
    stems = pc.utf8_slice_codeunits(odd.filter(pc.ends_with(odd, ".0")), 0, -2)
    return shard.user_ids.filter(pc.is_in(shard.user_ids, stems))


def _refuse_mangled(odd: pa.Array, twins: list[pa.Array]) -> None:
    as_ids(pa.concat_arrays([odd, *twins]).unique()).refuse_mangled("user")


def _joined(options: dict[str, Any], source: Any, user_ids: list[pa.Array]) -> _Joined:
    rated = as_ids(*user_ids)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ReccoWarning)
        table = as_attributes(opened_table("user", options, source), "user", rated)
    notes = [str(note.message) for note in caught if note.category is ReccoWarning]
    encoding = Encoding.fit(table, rated)
    covariates = [encoding.transform(table, as_ids(own)) for own in user_ids]
    return _Joined((table.pack(), encoding), covariates, (Join.of(table, rated), notes))


def _covariates_of(number: int, joined: _Joined) -> Covariates:
    return joined.covariates[number]


def _with_covariates(shard: Shard, covariates: Covariates) -> Shard:
    return replace(shard, covariates=covariates)
