from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.records import Record, array, lengths, part, positions


@dataclass(frozen=True)
class Baskets(Record):
    sizes: Ints = lengths("owners", of="entries")
    goods: Ints = positions("entries", into="goods")
    friends: Ints = positions("owners", into="owners")
    prices: Floats = array("goods", fill=9)

    @classmethod
    def migrate(cls, arrays, version):
        return {name.replace("costs", "prices"): found for name, found in arrays.items()}


@dataclass(frozen=True)
class Shop(Record):
    baskets: Baskets = part(owners="users", goods="items")
    table: Floats = array("items", "users")

    @classmethod
    def migrate(cls, arrays, version):
        return {name.replace("bags.", "baskets."): found for name, found in arrays.items()}


SHOP = Shop(
    Baskets(np.array([1, 2, 1]), np.array([0, 0, 1, 1]), np.array([2, 0, 1]), np.array([3.0, 4])),
    np.array([[1.0, 2, 3], [4, 5, 6]]),
)


def lists(record):
    return {name.split(".")[-1]: found.tolist() for name, found in record.to_arrays().items()}


def test_taking_rows_takes_their_runs_and_renumbers_what_points_to_them():
    assert lists(SHOP.taken({"users": np.array([0, 2])})) == {
        "sizes": [1, 1],
        "goods": [0, 1],
        "friends": [1, -1],
        "prices": [3, 4],
        "table": [[1, 3], [4, 6]],
    }


def test_blank_rows_are_like_new_ones_and_the_original_is_unchanged():
    before = lists(SHOP)
    flags = {"users": np.array([False, True, False]), "items": np.array([True, False])}
    assert lists(SHOP.blanked(flags)) == {
        "sizes": [1, 0, 1],
        "goods": [0, 1],
        "friends": [2, -1, 1],
        "prices": [9, 4],
        "table": [[0, 0, 0], [4, 0, 6]],
    }
    assert lists(SHOP) == before


def test_a_part_is_migrated_after_its_owner_and_other_arrays_are_left():
    old = {"p.bags.costs": 1, "p.table": 2, "costs": 3}
    assert Shop.migrated(old, 1, "p.") == {"p.baskets.prices": 1, "p.table": 2, "costs": 3}
