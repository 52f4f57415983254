"""A rating log in memory."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from recco.attributes.encoding import Encoding
from recco.attributes.joining import as_attributes
from recco.attributes.table import Attributes
from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.ragged import find
from recco.compute.triples import Triples, is_sorted
from recco.errors import ReccoError
from recco.messages import counted, option
from recco.ratings.evidence import Guesses
from recco.ratings.intake import Collector, Intake, Rules, missing_values
from recco.ratings.matrix import (
    as_matrix,
    axis_ids,
    named_matrix,
    rated_cells,
    refuse_other_scale,
    weights_at,
)
from recco.ratings.roles import ROLES, Choice, Roles, find_log
from recco.ratings.scale import Scale
from recco.tables.cells import Batch, as_column, in_batches, pieces
from recco.tables.frames import frame_columns
from recco.tables.ids import Ids
from recco.tables.times import Times, as_days, from_days


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """Who gave what to which item: at most one rating a pair, in the order of the input.

    Make one with `recco.read_ratings`, `from_frame`, `from_arrays` or `from_matrix`.

    Attributes
    ----------
    user_ids, item_ids : Ids
        The ids that have ratings.
    users, items : ndarray of int32
        Each rating's position in `user_ids`, and in `item_ids`.
    values : ndarray of float
        The ratings.
    weights : ndarray of float, or None
        Positive; None when all are 1.
    times : ndarray of datetime64, or None
        When each rating was given. Unless `has_dates`, only their order means anything.
    declared_scale : Scale or None
        The scale, if the caller gave one. `scale` is that, or else what the values show.
    intake : Intake
        How the input was read, and what was left out.
    user_attributes, item_attributes : Attributes or None
        What else is known of each side. See `with_attributes`.

    Examples
    --------
    >>> Ratings.from_arrays(["ann", "ann", "bo"], ["x", "y", "x"], [5, 3, 4])
    Ratings(3 ratings, 2 users, 2 items, 3 to 5, 3 levels)
    """

    user_ids: Ids
    item_ids: Ids
    users: Ints
    items: Ints
    values: Floats
    weights: Floats | None = None
    times: Times | None = None
    declared_scale: Scale | None = None
    intake: Intake = field(default_factory=Intake)
    user_attributes: Attributes | None = None
    item_attributes: Attributes | None = None

    @classmethod
    def from_arrays(
        cls,
        users: Any,
        items: Any,
        values: Any,
        *,
        weights: Any = None,
        times: Any = None,
        **rules: Unpack[Rules],
    ) -> Ratings:
        """From one entry a rating.

        Parameters
        ----------
        users, items : array-like of shape (n_ratings,)
            Ids: text or whole numbers.
        values : array-like of shape (n_ratings,)
            The ratings. Blank ones are skipped.
        weights : array-like of shape (n_ratings,), optional
            How much each rating counts. One of weight 0 is dropped.
        times : array-like of shape (n_ratings,), optional
            Dates, Unix times, or numbers that give only an order.
        **rules
            `scale`, `missing`, `duplicates` and `dates`, as `recco.read_ratings` describes them.

        Examples
        --------
        >>> Ratings.from_arrays(["ann", "bo", "ann"], [7, 7, 7.0], [1, None, 4.5]).to_frame()
          user item  rating
        0  ann    7     4.5
        """
        given = {"user": users, "item": items, "rating": values, "weight": weights, "time": times}
        columns = {
            role: data for role, data in given.items() if role in ROLES[:3] or data is not None
        }
        return cls._collect(columns, rules)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        user_column: Choice = None,
        item_column: Choice = None,
        rating_column: Choice = None,
        weight_column: Choice = None,
        time_column: Choice = None,
        **rules: Unpack[Rules],
    ) -> Ratings:
        """From a pandas, Polars or Arrow frame with a row a rating, or from a list of such rows.

        Parameters
        ----------
        frame : frame, dict of columns, or rows
            Columns are found by name. Without names they are user, item and rating.
        user_column, item_column, rating_column, weight_column, time_column : str or int, optional
            A column's name, or its number from 1. "none" switches off the weight or the time.
        **rules
            `scale`, `missing`, `duplicates` and `dates`, as `recco.read_ratings` describes them.

        Examples
        --------
        >>> Ratings.from_frame({"stars": [5, 3], "movie": ["Heat", "Up"], "userId": [90, 90]})
        Ratings(2 ratings, 1 user, 2 items, 3 to 5, 2 levels)
        """
        columns, data = frame_columns(frame)
        choices = (user_column, item_column, rating_column, weight_column, time_column)
        roles = find_log(columns, dict(zip(ROLES, choices, strict=True)))
        if all(map(str.isdecimal, columns.names or ())):  # the caller chose the order
            roles = replace(roles, guesses=Guesses())
        return cls._collect({role: data[n] for role, n in roles.places.items()}, rules, roles=roles)

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        mask: Any = None,
        weights: Any = None,
        user_ids: Any = None,
        item_ids: Any = None,
        **rules: Unpack[Rules],
    ) -> Ratings:
        """From a users x items matrix.

        Parameters
        ----------
        matrix : array, frame or SciPy matrix of shape (n_users, n_items)
            NaN is missing. So is a cell that a sparse matrix lacks, but not a stored 0.
        mask : matrix of the same shape, optional
            True at the ratings.
        weights : matrix of the same shape, optional
            How much each rating counts.
        user_ids, item_ids : array-like, optional
            By default a frame's index and columns, or else positions from 0.
        **rules
            `scale`, `missing`, `duplicates` and `dates`, as `recco.read_ratings` describes them.

        Examples
        --------
        >>> Ratings.from_matrix([[5, np.nan], [3, 4]], item_ids=["Heat", "Up"])
        Ratings(3 ratings, 2 users, 2 items, 3 to 5, 3 levels)
        """
        matrix, own_users, own_items = named_matrix(matrix)
        matrix = as_matrix(matrix, "ratings")
        if own_items is not None and rules.get("scale") is None:
            refuse_other_scale(matrix, own_items, missing_values(rules.get("missing")))
        rows, columns, values = rated_cells(matrix, mask, rules.get("missing") is not None)
        users = axis_ids(own_users if user_ids is None else user_ids, matrix.shape[0], "user")
        items = axis_ids(own_items if item_ids is None else item_ids, matrix.shape[1], "item")
        data = {"user": users.take(rows), "item": items.take(columns), "rating": values}
        if weights is not None:
            data["weight"] = weights_at(weights, rows, columns, matrix.shape)
        return cls._collect(data, rules, rows)

    @classmethod
    def _collect(
        cls,
        data: dict[str, Any],
        rules: Rules,
        rows: Ints | None = None,
        roles: Roles | None = None,
    ) -> Ratings:
        """`data` has a column for each role. Errors name `rows`, or else the entry's position."""
        columns = {role: as_column(column) for role, column in data.items()}
        if len({len(column) for column in columns.values()}) > 1:
            found = ", ".join(f"{len(column):,} {role}s" for role, column in columns.items())
            raise ReccoError(f"Each rating needs one of each, but there are {found}.")
        collector, labels = Collector(**rules), {role: f"the {role}" for role in columns}
        roles = replace(roles, labels=labels) if roles else Roles(labels)
        for batch in in_batches(list(columns.values())):
            lines = batch.lines if rows is None else rows[batch.lines]
            collector.add(Batch(batch.columns, lines), roles)
        ratings = cls(**collector.finish("The input", keeps_integers=True))
        ratings.intake.warn()
        return ratings

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        sizes = {"rating": len(self), "user": self.n_users, "item": self.n_items}
        return f"Ratings({', '.join(counted(n, noun) for noun, n in sizes.items())}, {self.scale})"

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_users, self.n_items

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.values, self.declared_scale)

    @property
    def mask(self) -> sparse.csr_array:
        """True where there is a rating, with a row for each of `user_ids` in their order."""
        return self.triples.to_csr(np.ones(len(self))).astype(bool)

    @cached_property
    def triples(self) -> Triples:
        """The ratings as the engines take them: users are rows and items are columns."""
        return Triples.from_coordinates(
            self.users, self.items, self.values, self.weights, self.shape
        )

    @property
    def has_dates(self) -> bool:
        """Whether `times` are real dates, and do not merely put the ratings in order."""
        return self.times is not None and not self.intake.order_only

    @property
    def days(self) -> Floats | None:
        """`times` as days since 1970, with NaN for a blank."""
        return None if self.times is None else as_days(self.times)

    @cached_property
    def timed_triples(self) -> Triples:
        """`triples` with their `days`, if there are any."""
        return self.make_timed_triples()

    def make_timed_triples(self) -> Triples:
        """`timed_triples`, for a caller who will let go of the days' 8 bytes a rating."""
        cells = self.triples
        if self.times is None:
            return cells
        if is_sorted(self.users, self.items):
            return replace(cells, times=self.days)
        # Looking each rating up needs no second sort, and no temporary as long as the log.
        days = np.empty(len(self))
        for users, items, times in zip(
            pieces(self.users), pieces(self.items), pieces(self.times), strict=True
        ):
            days[find(cells.starts, cells.columns, users, items)] = as_days(times)
        return replace(cells, times=days)

    def with_attributes(self, users: Any = None, items: Any = None) -> Ratings:
        """These ratings with what is known of the users, of the items, or of both.

        Parameters
        ----------
        users, items : frame, path or Attributes, optional
            A column of ids, then any others. It may hold ids that have no rating, and may lack some
            that have. It replaces that side's table; a side that is left out keeps its own.

        Examples
        --------
        >>> ratings = Ratings.from_arrays(["ann", "bo"], ["a", "b"], [4, 2])
        >>> ratings = ratings.with_attributes(items={"item": list("abc"), "price": [5, 9, 7]})
        >>> ratings.item_attributes, list(ratings.unrated_items)
        (Attributes(3 items; price: number), ['c'])
        """
        given = {"user": (users, self.user_ids), "item": (items, self.item_ids)}
        tables: dict[str, Any] = {
            f"{noun}_attributes": as_attributes(source, noun, rated)
            for noun, (source, rated) in given.items()
            if source is not None
        }
        return replace(self, **tables) if tables else self

    @cached_property
    def unrated_users(self) -> Ids:
        """The users who have attributes and no rating."""
        return _unrated(self.user_attributes, self.user_ids)

    @cached_property
    def unrated_items(self) -> Ids:
        """The items that have attributes and no rating."""
        return _unrated(self.item_attributes, self.item_ids)

    @cached_property
    def user_encoding(self) -> Encoding | None:
        """How the users' attributes become features, as learnt from `user_ids`."""
        table = self.user_attributes
        return None if table is None else Encoding.fit(table, self.user_ids)

    @cached_property
    def item_encoding(self) -> Encoding | None:
        """How the items' attributes become features, as learnt from `item_ids`."""
        table = self.item_attributes
        return None if table is None else Encoding.fit(table, self.item_ids)

    @cached_property
    def user_covariates(self) -> Covariates | None:
        """A row of features for each of `user_ids`."""
        return _covariates(self.user_encoding, self.user_attributes, self.user_ids)

    @cached_property
    def item_covariates(self) -> Covariates | None:
        """A row of features for each of `item_ids`."""
        return _covariates(self.item_encoding, self.item_attributes, self.item_ids)

    def ordered_times(self) -> Times:
        """The times, for work that depends on their order; or the reason that there is none."""
        if self.times is None:
            raise ReccoError(
                self.intake.time_doubt
                or f"There are no times. Add them, or find them with {option('time_column')}."
            )
        if n_blank := np.isnat(self.times).sum():
            bad = self.intake.first_bad_time
            such = f" that can be used, such as {bad}" if bad else ""
            raise ReccoError(
                f"{n_blank:,} of the ratings have no time{such}. Fill it in, or drop them."
            )
        return self.times

    def subset(self, keep: Bools | Ints) -> Ratings:
        """Some of the ratings, as if the others had never been read: their ids go too.

        The tables of attributes stay whole.

        Parameters
        ----------
        keep : ndarray of bool or of int
            A mask over the ratings, or their positions.

        Examples
        --------
        >>> ratings = Ratings.from_arrays(["ann", "ann", "bo"], ["x", "y", "x"], [5, 3, 4])
        >>> ratings.subset(ratings.values > 3)
        Ratings(2 ratings, 2 users, 1 item, 4 to 5, 2 levels)
        """
        user_ids, users = _drop_unused(self.user_ids, self.users[keep])
        item_ids, items = _drop_unused(self.item_ids, self.items[keep])
        return replace(
            self,
            user_ids=user_ids,
            item_ids=item_ids,
            users=users,
            items=items,
            values=self.values[keep],
            weights=None if self.weights is None else self.weights[keep],
            times=None if self.times is None else self.times[keep],
            intake=Intake(time_doubt=self.intake.time_doubt, order_only=self.intake.order_only),
        )

    def with_cells(self, cells: Triples) -> Ratings:
        """A `subset` given as some of `triples` or of `timed_triples`. It keeps the scale."""
        user_ids, users = _drop_unused(self.user_ids, cells.rows)
        item_ids, items = _drop_unused(self.item_ids, cells.columns)
        return Ratings(
            user_ids=user_ids,
            item_ids=item_ids,
            users=users,
            items=items,
            values=cells.values,
            weights=cells.weights,
            times=None if cells.times is None else from_days(cells.times),
            declared_scale=self.scale,
            intake=Intake(order_only=self.intake.order_only),
            user_attributes=self.user_attributes,
            item_attributes=self.item_attributes,
        )

    def to_frame(self) -> pd.DataFrame:
        """Columns user, item and rating, then weight and time where there are any."""
        columns = {
            "user": self.user_ids.texts[self.users],
            "item": self.item_ids.texts[self.items],
            "rating": self.values,
            "weight": self.weights,
            "time": self.times,
        }
        return pd.DataFrame({name: data for name, data in columns.items() if data is not None})


def _drop_unused(ids: Ids, positions: Ints) -> tuple[Ids, Ints]:
    used = np.zeros(len(ids), bool)
    used[positions] = True
    return ids.take(used), (np.cumsum(used, dtype=np.int32) - 1)[positions]


def _unrated(attributes: Attributes | None, rated: Ids) -> Ids:
    if attributes is None:
        return Ids(())
    rows = attributes.rows_of(rated)
    return attributes.ids.take(np.delete(np.arange(len(attributes)), rows[rows != UNKNOWN]))


def _covariates(encoding: Encoding | None, table: Attributes | None, ids: Ids) -> Covariates | None:
    return None if encoding is None or table is None else encoding.transform(table, ids)
