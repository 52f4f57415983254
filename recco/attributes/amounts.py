"""Numbers as catalogues write them: `$1,299.00`, `12,50 €`, `90 min`, `15%`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recco.compute.arrays import Floats
from recco.tables.cells import TEXT, as_flags, matching
from recco.tables.numbers import MAX_MAGNITUDE, folded_column

_AMOUNT = (
    r"^(?P<sign>[+-]?)(?P<before>(?:[a-z]{0,2}\p{Sc}|usd|eur|gbp|chf|jpy|inr|rs\.?)?) ?"
    r"(?P<digits>[+-]?(?:[0-9]+(?:[.,' ][0-9]+)*\.?|[.,][0-9]+)(?:e[+-]?[0-9]+)?)"
    r" ?(?P<after>(?:\p{Sc}|%|\pL{1,10}\.?)?)$"
)
_WITH_POINT = r"^[+-]?(([0-9]+|[1-9][0-9]{0,2}([,' ][0-9]{2,3})*[,' ][0-9]{3})(\.[0-9]*)?|\.[0-9]+)"
_WITH_COMMA = r"^[+-]?(([0-9]+|[1-9][0-9]{0,2}([.' ][0-9]{3})+)(,[0-9]+)?|,[0-9]+)"
_BY_MARK = {".": _WITH_POINT, ",": _WITH_COMMA}
_EXPONENT = r"(e[+-]?[0-9]+)?$"
_FREE = r"^(free|gratis|kostenlos)\b"


def amounts(texts: pa.Array, known: Floats | None = None) -> Floats:
    """The number in each cell, or NaN.

    A column has one decimal mark and one unit: those that most of its cells have. A cell in another
    unit is NaN, since 500 g is not more than 2 kg. The column's `known` values, from earlier rows,
    may tell whether 1.234 is more than a thousand.

    >>> amounts(pa.array(["$1,299.50", "$5", "Free", "3 kg", None], TEXT)).tolist()
    [1299.5, 5.0, 0.0, nan, nan]
    """
    encoded = texts.fill_null("").dictionary_encode()
    codes = encoded.indices.to_numpy()
    counts = np.bincount(codes, minlength=len(encoded.dictionary))
    spelt = folded_column(encoded.dictionary)
    parts = pc.extract_regex(spelt, _AMOUNT)
    sign, before, digits, after = (part.fill_null("") for part in parts.flatten())

    readable = {mark: matching(digits, pattern + _EXPONENT) for mark, pattern in _BY_MARK.items()}
    if (readable["."] == readable[","]).all():
        mark = _mark_by_known(digits, known) or ("," if _points_mark_thousands(digits) else ".")
    else:
        mark = max(readable, key=lambda mark: counts[readable[mark]].sum())
    bare = pc.replace_substring_regex(digits.filter(readable[mark]), f"[^0-9e+{mark}-]", "")
    values = np.full(len(spelt), np.nan)
    values[readable[mark]] = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy()
    values[as_flags(pc.equal(sign, "-"))] *= -1

    units = pc.binary_join_element_wise(before, after, pa.scalar("", TEXT))
    units = pc.replace_substring_regex(units, r"(\pL\pL)s?\.?$", r"\1")  # 1 day, 2 days
    has_unit = as_flags(pc.not_equal(units, "")) & ~np.isnan(values)
    if has_unit.any():
        unit_codes = units.dictionary_encode().indices.to_numpy()
        usual = np.bincount(unit_codes[has_unit], counts[has_unit]).argmax()
        values[has_unit & (unit_codes != usual)] = np.nan
    values[matching(spelt, _FREE)] = 0
    return bounded(values)[codes]


def _mark_by_known(digits: pa.Array, known: Floats | None) -> str | None:
    """The decimal mark, if the known values are in hundreds or have thousandths, but not both."""
    marks = [mark for mark in _BY_MARK if matching(digits, f"[{mark}]").any()]
    if known is None or len(marks) != 1:
        return None
    are_large, are_fine = (
        (np.abs(known) >= 100).any(),
        (np.abs(known - known.round(2)) > 1e-6).any(),
    )
    if are_large == are_fine:
        return None
    return marks[0] if are_fine else {".": ",", ",": "."}[marks[0]]


def _points_mark_thousands(digits: pa.Array) -> bool:
    """Beside 950, 1.250 is more than a thousand: whatever wrote 950 would have written 1.25."""
    has_comma, has_hundreds, has_whole, is_padded = (
        matching(digits, pattern).any()
        for pattern in (",", "^[0-9]{3}$", "^[1-9][0-9]*$", r"\...0$")
    )
    return not has_comma and bool(has_hundreds or (has_whole and is_padded))


def bounded(values: Floats) -> Floats:
    """Infinities, and the huge codes that stand for them, become blanks."""
    return np.where(np.abs(values) <= MAX_MAGNITUDE, values, np.nan)
