"""What a list may hold: `allow`, `exclude`, `where` and `max_per`.

A list has an owner and members: a user and items or, in an audience, an item and users.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints
from recco.compute.selection import LEFT_OUT
from recco.errors import ReccoError, check_count, warn
from recco.ratings import Attributes, Ids, Ratings, as_attributes
from recco.serving.contract import Model, Side, State
from recco.serving.pairs import as_pairs, encode, is_many, spellings
from recco.serving.ranking import Quotas
from recco.tables.frames import frame_columns
from recco.tables.header_words import role_of

MAX_COLUMNS = 100
"""Keys of a dict in which to look for headers. More than this are ids."""


@dataclass(frozen=True, eq=False)
class _OwnMembers:
    """Some members for each of some owners, who need not be known to the model."""

    owners: Ids
    members: sparse.csr_array
    """(owners, all members), with a last row that is empty for every other owner."""

    def of(self, owners: Ids, noun: str) -> sparse.csr_array:
        return self.members[self.owners.locate(owners, noun)]


@dataclass(frozen=True, eq=False)
class OwnRules:
    """Each as (owners, offered members), or None where all owners are treated alike."""

    allowed: sparse.csr_array | None
    excluded: sparse.csr_array | None

    def leave_out(self, scores: Floats, owners: Ints) -> None:
        """Mark what is ruled out, in scores that have a row for each of `owners`."""
        if self.allowed is not None:
            cells = self.allowed[owners].nonzero()
            kept = scores[cells]
            scores[:] = LEFT_OUT
            scores[cells] = kept
        if self.excluded is not None:
            scores[self.excluded[owners].nonzero()] = LEFT_OUT


class Filter:
    """The members that lists on `side` may hold. The options are those of `Predictor.recommend`.

    Attributes
    ----------
    offered : array of int
        The positions of the members that at least one list may hold, in the model's order.
    quotas : Quotas or None
        The limits of `max_per`, over `offered`.
    """

    def __init__(
        self,
        state: State,
        side: Side,
        allow: Any = None,
        exclude: Any = None,
        where: Any = None,
        max_per: Any = None,
    ) -> None:
        self._members = state.roster(side)
        self._owners = state.roster("users" if side == "items" else "items")
        self._noun, self._owner_noun = ("item", "user") if side == "items" else ("user", "item")
        allowed, excluded = self._read(allow, "allowed"), self._read(exclude, "excluded")
        self._allowed = allowed if isinstance(allowed, _OwnMembers) else None
        self._excluded = excluded if isinstance(excluded, _OwnMembers) else None

        is_offered = np.full(len(self._members.ids), allowed is None)
        if allowed is not None:
            is_offered[allowed.members.indices if isinstance(allowed, _OwnMembers) else allowed] = 1
        if isinstance(excluded, np.ndarray):
            is_offered[excluded] = False
        for column, wanted in _by_column("where", where, "{'in_stock': True}"):
            is_offered &= self._matches(column, wanted)
        if not is_offered.any():
            raise ReccoError(
                f"No {self._noun} is left to recommend. Allow more {side}, or exclude fewer."
            )
        self.offered = np.flatnonzero(is_offered).astype(np.int32)
        self.quotas = self._quotas(_by_column("max_per", max_per, "{'category': 2}"))

    def warn_of_barred(self, owners: Ids) -> None:
        """Say how many of `owners` an `allow` for each owner leaves with nothing."""
        if self._allowed is not None:
            places = self._allowed.owners.locate(owners, self._owner_noun)
            if n_absent := np.count_nonzero(places == UNKNOWN):
                warn(
                    f"`allow` names no {self._noun} for {n_absent:,} of {len(owners):,} "
                    f"{self._owner_noun}s, so their lists are empty."
                )

    def own_rules(self, owners: Ids) -> OwnRules:
        """What `allow` and `exclude` say for each of `owners` apart."""
        allowed, excluded = (
            None if own is None else own.of(owners, self._owner_noun)[:, self.offered]
            for own in (self._allowed, self._excluded)
        )
        return OwnRules(allowed, excluded)

    def _read(self, given: Any, word: str) -> Ints | _OwnMembers | None:
        if given is None:
            return None
        if (pairs := self._pairs(given)) is None:
            members = self._locate(encode(_only_column(given), self._noun)[0], word)
            return members[members != UNKNOWN]
        (owner_ids, owners), (member_ids, members) = pairs
        members = self._locate(member_ids, word)[members]
        known = self._owners.ids
        if len(owner_ids) and (known.locate(owner_ids, self._owner_noun) == UNKNOWN).all():
            warn(
                f"The {word} {self._noun}s are given for each {self._owner_noun}, and the model "
                f"knows none of those {self._owner_noun}s."
                + spellings(known, owner_ids, self._owner_noun)
            )
        cells = owners[members != UNKNOWN], members[members != UNKNOWN]
        shape = len(owner_ids) + 1, len(self._members.ids)
        return _OwnMembers(
            owner_ids, sparse.csr_array((np.ones(len(cells[0]), bool), cells), shape)
        )

    def _pairs(self, given: Any) -> tuple[tuple[Ids, Ints], tuple[Ids, Ints]] | None:
        """The owners and members of a dict or of a table of pairs. None for a plain list."""
        if isinstance(given, pd.Series) and len(given) and is_many(given.iloc[0]):
            given = given.to_dict()
        if isinstance(given, Mapping) and not _names_both(given):
            if any(isinstance(own, bool | np.bool_) for own in given.values()):
                raise ReccoError(
                    f"A dict of filters gives each {self._owner_noun} a list of {self._noun}s, not "
                    f"True or False. List the {self._noun}s, or use `where`."
                )
            lists = [
                [] if own is None else [*own] if is_many(own) else [own] for own in given.values()
            ]
            owner_ids, owners = encode(list(given), self._owner_noun)
            members = encode([member for own in lists for member in own], self._noun)
            return (owner_ids, np.repeat(owners, np.array([*map(len, lists)], int))), members
        if isinstance(given, list | tuple | set | frozenset):
            given = list(given)
            if not (given and is_many(given[0])):
                return None
        elif not isinstance(given, Mapping | Ratings):
            if tuple(getattr(given, "shape", ()))[1:] in ((), (1,)):
                return None
            names = frame_columns(given)[0].names or ()
            if not (_names_both(names) or all(map(str.isdecimal, names))):
                raise ReccoError(
                    f"A table of filters needs a user and an item column, and this has "
                    f"{', '.join(names[:8])}. Give just the {self._noun} ids, or add the table "
                    f"to the model with with_{self._noun}s and use `where`."
                )
        table = as_pairs(given)
        users, items = (table.user_ids, table.users), (table.item_ids, table.items)
        return (users, items) if self._noun == "item" else (items, users)

    def _locate(self, ids: Ids, word: str) -> Ints:
        positions = self._members.ids.locate(ids, self._noun)
        message = f"{word} {self._noun}s are unknown to the model, and have no effect."
        warn_of_unknown(self._members.ids, ids, positions, message, self._noun)
        return positions

    def _table(self, option: str) -> tuple[Attributes, Ints]:
        """The attributes, and each member's row in them."""
        if (table := self._members.attributes) is None:
            noun = self._noun
            raise ReccoError(
                f"`{option}` needs the {noun}s' attributes, and the model has none. Give them with "
                f"--{noun}s FILE, or in Python with model.with_{noun}s(table)."
            )
        return table, table.rows_of(self._members.ids)

    def _matches(self, column: str, wanted: Any) -> Bools:
        table, rows = self._table("where")
        takes_blanks = any(value is None for value in (wanted if is_many(wanted) else [wanted]))
        matches = np.append(table.matches(column, wanted), takes_blanks)[rows]
        if not matches.any():
            raise ReccoError(f"No {self._noun} has {wanted!r} as its {column!r}.")
        return matches

    def _quotas(self, limits: list[tuple[str, Any]]) -> Quotas | None:
        if not limits:
            return None
        table, rows = self._table("max_per")
        groups = sparse.hstack(each := [table.groups(column) for column, _ in limits], format="csr")
        groups.resize(len(table) + 1, groups.shape[1])  # a member without a row is in no group
        sizes = [min(check_count(f"max_per[{name!r}]", most), len(rows)) for name, most in limits]
        return Quotas(groups[rows[self.offered]], np.repeat(sizes, [own.shape[1] for own in each]))


def with_table(model: Model, side: Side, source: Any) -> Model:
    """With newer cells for `where` and `max_per` to read. Unlike `with_items`, it adds no id."""
    roster = model.state.roster(side)
    old = roster.attributes
    table = as_attributes(source, side.removesuffix("s"), roster.ids, like=old)
    table = table.take(roster.ids.locate(table.ids, table.noun) != UNKNOWN)
    return model.changed(**{side: replace(roster, attributes=old.updated(table) if old else table)})


def warn_of_unknown(known: Ids, given: Ids, positions: Ints, message: str, noun: str) -> None:
    """Count those of `given` that are UNKNOWN, and show how they are spelt."""
    if len(unknown := given.take(positions == UNKNOWN)):
        warn(f"{len(unknown):,} of {len(given):,} {message}{spellings(known, unknown, noun)}")


def _by_column(option: str, given: Any, example: str) -> list[tuple[str, Any]]:
    if not isinstance(given, Mapping | None):
        raise ReccoError(f"`{option}` must be a dict by column, such as {example}.")
    return [(str(column), value) for column, value in (given or {}).items()]


def _names_both(names: Any) -> bool:
    """Whether these are the headers of a table of pairs, and not ids."""
    roles = [role_of(name) for name in islice(names, MAX_COLUMNS) if isinstance(name, str)]
    return "user" in roles and "item" in roles


def _only_column(given: Any) -> Any:
    """A table of one column as that column, and anything else as it is."""
    return np.asarray(given, object)[:, 0] if len(getattr(given, "shape", ())) == 2 else given
