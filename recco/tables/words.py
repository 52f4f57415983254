"""Ratings as people write them: thumbs, yes and no, "4 out of 5 stars", and agreement."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recco.compute.arrays import Floats
from recco.messages import shown
from recco.tables.cells import TEXT, BadCell
from recco.tables.numbers import as_number, folded, is_number, numbers

MAX_SPELLINGS = 2000
"""A column with more distinct cells holds plain numbers, or no ratings."""

_YES_OR_NO = (
    "false|f|no|n|(thumbs? ?)?down|down ?vote|disliked?|not recommended|👎",
    "true|t|yes|y|(thumbs? ?)?up|up ?vote|liked?|recommended|👍",
)
_AGREEMENT = (
    "strongly disagree|disagree strongly",
    "(somewhat )?disagree",
    "neutral|undecided|neither( agree n?or disagree| disagree n?or agree)?",
    "(somewhat )?agree",
    "strongly agree|agree strongly",
)
_OUT_OF = re.compile(
    r"(?:rated )?([0-9]+(?:[.,][0-9]+)?)(?: ?(?:stars? )?(?:/|(?:out )?of) ?([0-9]+))?( ?stars?)?"
)


class _Spelling(NamedTuple):
    digits: str
    kind: str
    variant: str = ""
    """One column may hold one kind in one variant: "3/5" and "7/10" are on two scales."""


def _spelling(cell: str) -> _Spelling | None:
    if is_number(cell):
        return _Spelling(cell, "number")
    if len(text := re.sub(r"\s+|(?<=[a-z])[-_]", " ", folded(cell))) > 40:
        return None
    if (found := _OUT_OF.fullmatch(text)) and as_number(found[1]) <= float(found[2] or "inf"):
        return _Spelling(found[1], "number", found[2] or "")
    if re.fullmatch("[★⭐]+½?☆*", text := text.replace("1\u20442", "½").replace("\ufe0f", "")):
        return _Spelling(str(len(text.rstrip("½☆")) + ("½" in text) / 2), "number")
    for kind, lowest, patterns in (("yes or no", 0, _YES_OR_NO), ("agreement", 1, _AGREEMENT)):
        for value, pattern in enumerate(patterns, lowest):
            if re.fullmatch(pattern, text):
                # Seven points have both "agree" and "somewhat agree"; five have one or the other.
                variant = str("somewhat" in text) if value in (2, 4) else ""
                return _Spelling(str(value), kind, variant)
    return None


def is_rating(cell: str) -> bool:
    return _spelling(cell) is not None


def in_digits(cells: Sequence[str]) -> list[str]:
    """Cells with their rating words as numbers.

    >>> in_digits(["Yes", "4 out of 5 stars", "7/10", "Strongly agree", "Heat"])
    ['1', '4', '7', '5', 'Heat']
    """
    digits = {cell: found.digits for cell in set(cells) if (found := _spelling(cell))}
    return [digits.get(cell, cell) for cell in cells]


class RatingReader:
    """Reads the batches of one log's ratings, and sees that they are all on one scale."""

    def __init__(self, missing: Floats | None = None) -> None:
        self._missing = () if missing is None else missing.tolist()
        self._examples: dict[tuple[str, str], str] = {}

    def __call__(self, column: pa.Array) -> Floats:
        if column.type != TEXT:
            return numbers(column)
        encoded = column.fill_null("").dictionary_encode()
        texts, codes = encoded.dictionary, encoded.indices.to_numpy()
        try:
            if len(texts) <= MAX_SPELLINGS:
                texts = pa.array(map(self._digits, range(len(texts)), texts.to_pylist()), TEXT)
            return numbers(texts)[codes]
        except BadCell as bad:
            raise BadCell(int(np.argmax(codes == bad.index)), str(bad)) from None

    def _digits(self, index: int, cell: str) -> str:
        if (found := _spelling(cell)) is None or as_number(found.digits) in self._missing:
            return found.digits if found else cell
        for (kind, variant), example in self._examples.items():
            if kind != found.kind or "" != variant != found.variant != "":
                raise BadCell(
                    index,
                    f"{shown(cell)} is on another scale than {shown(example)}. "
                    "Write all the ratings as numbers on one scale.",
                )
        self._examples.setdefault((found.kind, found.variant), cell)
        return found.digits
