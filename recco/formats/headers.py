"""Whether a first row in words that recco does not know, or in numbers, is a header."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from recco.errors import ReccoError
from recco.formats.layout import Fields
from recco.messages import shown
from recco.tables.cells import is_blank
from recco.tables.header_words import name_key, names_rows, role_of
from recco.tables.numbers import as_number, is_number, is_word
from recco.tables.words import in_digits, is_rating

MANY_IDS = 10
"""So many distinct whole numbers in rising order are no accident."""

_DIGITS = re.compile("[0-9]+")
_BAD_RATING = re.compile(r"(?i)\s*(-?[0-9*#]|-?inf\b|(zero|one|two|three|four|five|ten)\b)")


def words_above_numbers(first: Fields, below: Sequence[Fields]) -> bool:
    """Whether some column holds numbers, but for a word in the first row."""
    return any(
        is_word(cell) and _mostly(is_number, below, n) for n, cell in enumerate(first[:1000])
    )


def _mostly(is_kind: Callable[[str], bool], rows: Sequence[Fields], place: int) -> bool:
    column = [row[place] for row in rows if place < len(row) and not is_blank(row[place])]
    return 2 * sum(map(is_kind, column)) > len(column)


def is_header_of_records(first: Fields, below: Sequence[Fields]) -> bool:
    """For logs and pairs. A first row with one bad number must not pass for a header."""
    if _counts_columns(first, below):
        raise _undecided(first)
    if any(map(is_number, first)):
        is_wide = role_of(first[0]) == "user" and all(map(is_number, first[1:]))
        return (is_wide and not _recurs(first[:1], below)) or (
            first[0] == "" and _counts_columns(first[1:], below)
        )
    if (
        _recurs(first, below)
        or any(map(_BAD_RATING.match, first[2:3]))
        or _rates_in_words(first, below)
    ):
        return False
    below = [[*row[:2], *in_digits(row[2:10]), *row[10:]] for row in below]
    # A film may well be called Time or Stars.
    is_named = {"user", "item"} & set(map(role_of, first[:2])) or any(map(role_of, first[2:]))
    return bool(is_named) or words_above_numbers(first, below) or _words_above_codes(first, below)


def _rates_in_words(first: Fields, below: Sequence[Fields]) -> bool:
    """Whether the first row has a rating such as `up`. `liked` heads a column, unless it recurs."""
    columns = (
        (first[n], {row[n] for row in below if row[n:]}) for n in range(2, min(len(first), 10))
    )
    return any(
        is_rating(cell) and (cell in rest or not (role_of(cell) or any(map(is_number, rest))))
        for cell, rest in columns
    )


def _recurs(first: Fields, below: Sequence[Fields]) -> bool:
    """Whether a cell comes again in its column, digits aside, as ids do and names do not."""
    pairs = (pair for row in below for pair in zip(first[:100], row, strict=False))
    return any(a.strip() and _DIGITS.sub("0", a) == _DIGITS.sub("0", b) for a, b in pairs)


def _words_above_codes(first: Fields, below: Sequence[Fields]) -> bool:
    """Whether all the ids hold digits, as `u17` does, and the two above them hold none."""
    are_codes = all(_DIGITS.search(cell) for row in below for cell in row[:2])
    return len(below) > 1 and are_codes and not _DIGITS.search("".join(first[:2]))


def _counts_columns(first: Fields, below: Sequence[Fields]) -> bool:
    """Whether the row is 0, 1, 2 and so on, which pandas writes above columns without names."""
    return len(first) > 2 and bool(below) and all(cell == str(n) for n, cell in enumerate(first))


def _undecided(first: Fields) -> ReccoError:
    return ReccoError(
        f"the first row, {shown(','.join(first[:8]))}, may be a header or data. "
        "Pass --header or --no-header (header=True or False in Python)."
    )


def is_corner(cell: str) -> bool:
    """Whether a header's first cell says that its column names the rows."""
    return names_rows(cell) or name_key(cell) == "name" or role_of(cell) in ("user", "item")


def is_header_of_grid(first: Fields, below: Sequence[Fields]) -> bool:
    """For wide tables, whose columns may be named by numbers."""
    # A column of text, such as labels, starts with a word whether it has a header or not.
    texts = [n for n in (1, len(first) - 1) if n > 0 and _mostly(is_word, below, n)]
    first, *below = ([c for n, c in enumerate(row) if n not in texts] for row in (first, *below))
    if words_above_numbers(first[:1], below):
        return True
    if n_words := sum(map(is_word, first[1:])):  # a few words among numbers are slips
        return n_words > sum(map(is_number, first)) or is_corner(first[0])
    return bool(below) and any(map(is_number, first[1:])) and _numbers_columns(first, below)


def _numbers_columns(first: Fields, below: Sequence[Fields]) -> bool:
    """Whether a first row of numbers holds the columns' ids."""
    corner, *cells = (cell.strip() for cell in first)
    if len(set(cells)) < len(cells) or not all(re.fullmatch("[0-9]{1,30}", c) for c in cells):
        return False
    ids = np.array(cells, float)
    rises = bool((np.diff(ids) > 0).all())
    if not corner:  # pandas's header, unless the first cell of a bare matrix is missing
        stubs = [row[0].strip() for row in below]
        if len(set(stubs)) < len(stubs) or not all(s.isdecimal() or is_word(s) for s in stubs):
            return False
        stubs_rise = stubs == sorted(stubs, key=lambda stub: (len(stub), stub))
        if is_word(stubs[0]) or (rises and stubs_rise) or len(ids) + len(stubs) >= MANY_IDS:
            return True
        raise _undecided(first)
    body = np.array([as_number(c) for row in below[:50] for c in row[1:200] if is_number(c)])
    highest = body.max(initial=1)
    are_years = ids[0] >= 1900 and ids[-1] <= 2100
    if is_corner(corner) or (is_word(corner) and rises and (are_years or ids[0] > 10 * highest)):
        return True
    counts_up = corner in ("0", "1") and (np.diff(ids, prepend=int(corner)) == 1).all()
    stands_above = rises and min(len(below), len(ids)) > 2 and ids[0] > highest
    if ((counts_up or stands_above) and len(ids) >= MANY_IDS) or (counts_up and (body % 1).any()):
        return True
    if stands_above or _counts_columns(first, below):
        raise _undecided(first)
    return False
