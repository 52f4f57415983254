"""Which cells of an attribute meet a condition. A condition is data: nothing is evaluated."""

import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from recco.attributes.conversion import Kind, convert
from recco.attributes.terms import incidence, whole
from recco.compute.arrays import Bools
from recco.errors import ReccoError
from recco.messages import shown
from recco.tables.cells import TEXT, as_flags
from recco.tables.ids import id_text

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "": operator.eq,
}
_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0"), False)


def meets(column: pa.Array, kind: Kind, wanted: Any, name: str) -> Bools:
    """See `Attributes.matches`."""
    if kind == "vector":
        raise ReccoError(f"{shown(name)} holds vectors, which no value can equal.")
    is_many = not isinstance(wanted, str | bytes) and np.iterable(wanted)
    values = list(wanted) if is_many else [wanted]
    texts = [id_text(value) for value in values if value is not None]
    found = as_flags(column.is_null()) & (len(texts) < len(values) or "" in texts)
    texts = list(filter(None, texts))
    if kind in ("number", "date"):
        for text in texts:
            found |= _compared(column, kind, text, name)
        return found
    holds, distinct = incidence(column)
    keys, asked = [whole(cell)[0] for cell in distinct.to_pylist()], {whole(t)[0] for t in texts}
    if _TRUTH.keys() >= set(keys):  # a column of yes and no, however it is spelt
        truths = {_TRUTH.get(text) for text in asked}
        asked = {key for key in keys if _TRUTH[key] in truths}
    return found | (holds @ np.array([key in asked for key in keys], np.float32) > 0)


def _compared(column: pa.Array, kind: Kind, condition: str, name: str) -> Bools:
    cells = column.to_numpy(zero_copy_only=False)
    if kind == "number" and condition.casefold() in _TRUTH and not condition.isdecimal():
        return cells > 0 if _TRUTH[condition.casefold()] else cells <= 0
    if ".." in condition:
        low, _, high = condition.partition("..")
        bounds = [(">=", low), ("<=", high)]
    else:
        sign = re.split("[^<>=]", condition, maxsplit=1)[0]
        bounds = [(sign, condition.removeprefix(sign))]
    found = np.ones(len(cells), bool)
    for sign, text in bounds:
        bound = convert(pa.array([text], TEXT), kind)
        if bound.null_count or sign not in _COMPARISONS:
            raise ReccoError(
                f"{shown(name)} holds {kind}s, and {shown(condition)} is not one. Give a {kind}, "
                "a bound that starts with <, <=, > or >=, or a range LOW..HIGH."
            )
        is_whole_day = kind == "date" and ":" not in text
        compared = cells.astype("datetime64[D]") if is_whole_day else cells
        found &= _COMPARISONS[sign](compared, bound.to_numpy(zero_copy_only=False)[0])
    return found
