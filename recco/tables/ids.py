"""User and item ids: text outside, positions inside."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recco.compute.arrays import UNKNOWN, Bools, Ints
from recco.errors import ReccoError

_WHOLE_NUMBER = re.compile(r"0*([1-9][0-9]*|0)(?:\.0+)?")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_EDGE_SPACE = re.compile(r"\A\s|\s\Z")
_ROUNDED = re.compile(r"[1-9][.,]?([0-9]*)[Ee]\+([0-9]{2})")

RESPELT_SHARE = 0.5
"""Refuse when at least this share of the unknown numeric ids are known ones, spelt another way."""


class Ids:
    """Distinct ids, each at a position.

    They are compared as `texts`. If the caller gave them as `integers`, results show them so.

    >>> ids, positions = Ids.encode(["ann", 12, " ann", 12.0, "007"])
    >>> list(ids), positions.tolist()
    (['12', '007', 'ann'], [2, 0, 2, 0, 1])
    """

    def __init__(self, texts: Iterable[str], *, integers: bool = False) -> None:
        self.texts: NDArray[np.object_] = np.fromiter(texts, dtype=object)
        self.integers = integers
        self._index = pd.Index(self.texts, dtype=object)

    @classmethod
    def encode(cls, values: Any) -> tuple[Ids, Ints]:
        """The distinct ids in `values` and each value's position; a blank id is UNKNOWN.

        Ids are sorted, whole numbers first and by length, so that the order of rows is forgotten.
        """
        codes, distinct = _factorize(values)
        texts = [id_text(value) for value in distinct]
        given = (value for value, text in zip(distinct, texts, strict=True) if text)
        ids = cls(sorted(set(texts) - {""}, key=_natural_order), integers=_are_integers(given))
        positions = np.append(ids._index.get_indexer(texts), UNKNOWN).astype(np.int32)
        return ids, positions[codes]

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Any:
        return iter(self.texts)

    def __contains__(self, value: Any) -> bool:
        return id_text(value) in self._index

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The ids as results show them: integers if they came as such, and otherwise text."""
        if not self.integers:
            return self.texts
        try:
            return self.texts.astype(np.int64)
        except OverflowError:  # such as unsigned hashes
            return np.fromiter(map(int, self.texts), object)

    @staticmethod
    def spell_integers(texts: Iterable[str]) -> bool:
        """Whether each text is the one spelling of some integer."""
        return all(map(_INTEGER.fullmatch, texts))

    def take(self, positions: Ints | Bools) -> Ids:
        """Some of the ids, of the same type."""
        return Ids(self.texts[positions], integers=self.integers)

    def __repr__(self) -> str:
        return f"Ids({len(self):,}: {self.sample()})"

    def sample(self) -> str:
        return ", ".join(map(repr, self.texts[:3]))

    def locate(self, others: Ids, noun: str) -> Ints:
        """The position here of each of `others`, or UNKNOWN. `noun` is "user" or "item"."""
        positions = self._index.get_indexer(others._index).astype(np.int32)
        self._refuse_respelt(others.texts[positions == UNKNOWN], noun)
        return positions

    def extended(self, others: Ids, noun: str) -> tuple[Ids, Ints]:
        """These ids followed by the new ones among `others`, and where each of `others` is."""
        positions = self.locate(others, noun)
        new = positions == UNKNOWN
        positions[new] = len(self) + np.arange(new.sum())
        if not new.any():
            return self, positions
        integers = self.integers and Ids.spell_integers(others.texts[new])
        return Ids([*self.texts, *others.texts[new]], integers=integers), positions

    def refuse_mangled(self, noun: str) -> None:
        """Catch ids that a spreadsheet rounded, and ids that a log spells in two ways."""
        for found in filter(None, map(_ROUNDED.fullmatch, self.texts)):
            if len(found[1]) < int(found[2]) > 10:
                raise ReccoError(
                    f"The {noun} id {found[0]!r} is a long number that has lost its last digits, "
                    f"so several {noun}s may share it. Export the ids again, as text."
                )
        if accented := [text for text in self.texts if not text.isascii()]:
            garbled = {
                text.encode(errors="replace").decode("cp1252", "replace"): text for text in accented
            }
            for text in filter(garbled.__contains__, accented):
                raise ReccoError(
                    f"The {noun} id {garbled[text]!r} is also spelt {text!r}: the log mixes two "
                    "encodings. Save all of it as UTF-8."
                )
        floats = [text for text in self.texts if text.endswith(".0") and text[:-2].isdecimal()]
        twins = [text for text in floats if text[:-2] in self._index]
        if len(twins) >= max(2, RESPELT_SHARE * len(floats)):
            raise ReccoError(
                f"{len(twins):,} {noun} ids are spelt in two ways, such as {twins[0][:-2]!r} and "
                f"{twins[0]!r}. Keep ids as text (in pandas, read them with dtype=str)."
            )

    def _refuse_respelt(self, unknown: Iterable[str], noun: str) -> None:
        """Catch ids that lost their leading zeros or gained `.0` on a trip through pandas."""
        numbers = {text: match[1] for text in unknown if (match := _WHOLE_NUMBER.fullmatch(text))}
        if len(numbers) < 2:
            return
        known = {match[1]: text for text in self.texts if (match := _WHOLE_NUMBER.fullmatch(text))}
        respelt = [(text, known[number]) for text, number in numbers.items() if number in known]
        # One "7" beside a known "007" may well be somebody else; several are a pattern.
        if len(respelt) >= max(2, RESPELT_SHARE * len(numbers)):
            examples = ", ".join(f"{given!r} for {ours!r}" for given, ours in respelt[:3])
            raise ReccoError(
                f"{len(respelt):,} unknown {noun} ids differ from known ones only by leading zeros "
                f"or '.0': {examples}. Keep ids as text (in pandas, read them with dtype=str)."
            )


def id_text(value: Any) -> str:
    """The one spelling of an id: `12`, `12.0` and `" 12"` all give `"12"`."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        if np.spacing(np.abs(value)) > 1:
            raise ReccoError(
                f"The id {value} is a float too large to be exact. Keep ids as text or integers."
            )
        return str(int(value))
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return str(int(value))
    try:
        text = value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError:  # binary, such as a hash, in which every byte counts
        text = value.decode(errors="backslashreplace")
        text = _EDGE_SPACE.sub(lambda space: f"\\x{ord(space[0]):02x}", text)
    # pandas 2.2 compares texts only up to a NUL.
    return unicodedata.normalize("NFC", text.strip()).replace("\0", r"\x00")


def blank_id(place: str, noun: str) -> ReccoError:
    return ReccoError(f"{place}: the {noun} column is blank. Fill in the id, or delete the row.")


def _are_integers(values: Iterable[Any]) -> bool:
    """Whether there are ids, all whole numbers. pandas makes floats of those beside a blank."""
    found = False
    for value in values:
        is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
        if not (is_integer or (isinstance(value, float | np.floating) and value.is_integer())):
            return False
        found = True
    return found


def _factorize(values: Any) -> tuple[Ints, Iterable[Any]]:
    if not hasattr(values, "dtype"):
        values = np.fromiter(values, dtype=object)  # a list may mix numbers and text
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = pd.Categorical(values)
        used = np.zeros(len(values.categories) + 1, bool)
        used[values.codes] = True
        return values.codes, np.where(used[:-1], values.categories.astype(object), "")
    codes, distinct = pd.factorize(values)
    return codes, np.asarray(distinct)


def _natural_order(text: str) -> tuple[bool, int, str]:
    return (False, len(text), text) if text.isdecimal() else (True, 0, text)
