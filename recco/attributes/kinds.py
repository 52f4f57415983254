"""Telling which kind of attribute a column holds."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recco.attributes.amounts import amounts
from recco.attributes.conversion import (
    MONTH,
    VECTOR,
    Kind,
    date_readings,
    split_header,
    split_numbers,
)
from recco.attributes.list_columns import is_list, list_lengths
from recco.attributes.terms import UNSPACED
from recco.attributes.texts import BRACKETED, as_tags, clean_text, without_blanks, without_entities
from recco.compute.arrays import Bools
from recco.tables.cells import TEXT, as_flags, matching
from recco.tables.dates import is_dated, looks_like_time
from recco.tables.header_words import name_key
from recco.tables.numbers import as_floats, is_numeric

SAMPLE_CELLS = 2000
"""The filled cells, evenly spread, by which a column's kind is judged."""
MOST = 0.9
"""The share of cells that must be numbers or dates. The rest are such as "unknown" and "TBA"."""
MANY_VALUES = 10
FEW_WORDS = 3
"""Among so many distinct numbers, so few distinct words are blanks, however often they come."""
MIN_WORDS_OF_TEXT = 4
"""Names of people and firms are shorter than this on average, and mean something only whole."""
UNIQUE = 0.98
"""The share of distinct cells in a column that, but for chance, has another on every row."""
MAX_WORDS_OF_TAG = 3
"""Parts between commas that are longer than this on average are clauses."""

TITLE = (
    "(primary|movie|item|product|book|film|song|track|game)?(title|name)"
    "|titel|titre|t[ií]tulo|titolo|bezeichnung|название"
)
TAGS = ".*(genres?|tags?|categories|keywords)"
POSTCODE = ".*(zip|zipcode|postcode|postalcode)|plz"

_PROSE = ".*(description|summary|synopsis|overview|plot|abstract|blurb|tagline)|text|about|bio"
_CODE_NAME = r"(?i:(^|[\W_])(id|code|key|isbn|ean|upc|sku|phone))$|[a-z](Id|ID|Code)$"
_DECLARED: dict[str, Kind] = {"token": "category", "float": "number", "float_seq": "vector"}
_FAILED_SUM = r"^(#[A-Z/0]+[!?]|[+-]?(?i:inf|infinity))$"  # such as #DIV/0!


def kind_of(header: str, column: pa.Array, noun: str) -> Kind:
    """The kind of a column, by its type, its name and its cells."""
    name, declared = split_header(header)
    key = name_key(name)
    if is_list(column) and _holds_vectors(column):
        return "vector"
    if (noun == "item" and re.fullmatch(TITLE, key)) or re.fullmatch(_PROSE, key):
        return "text"
    if is_list(column):
        return _kind_of_lists(_sample(column))
    if declared:
        return _DECLARED.get(declared, "tags")
    if is_dated(column):
        return "date"
    is_code = re.fullmatch(POSTCODE, key) or re.search(_CODE_NAME, name)
    if is_code or pa.types.is_boolean(column.type) or pa.types.is_dictionary(column.type):
        return "category"
    if is_numeric(column):
        return "number"
    return _kind_of_texts(key, without_blanks(clean_text(_sample(column))).drop_null())


def _sample(column: pa.Array) -> pa.Array:
    filled = column.is_valid() if column.type != TEXT else pc.greater(pc.binary_length(column), 0)
    filled = np.flatnonzero(as_flags(filled))
    return column.take(filled[:: 1 + len(filled) // SAMPLE_CELLS])


def _share(sample: pa.Array, pattern: str) -> float:
    return float(matching(sample, pattern).mean())


def _kind_of_texts(key: str, sample: pa.Array) -> Kind:
    is_named_tags = re.fullmatch(TAGS, key) is not None
    sample = sample.filter(pc.invert(pc.match_substring_regex(sample, _FAILED_SUM)))
    if not len(sample):
        return "tags" if is_named_tags else "category"
    cells = sample.to_pylist()
    if _nearly_all(sample, ~np.isnan(amounts(sample))) and not is_named_tags:
        is_padded = _share(sample, "^0[0-9]+$") > 0 and _share(sample, "^[0-9]+$") >= MOST
        return "category" if is_padded else "number"
    if any(looks_like_time(cell[:60]) or re.fullmatch(MONTH, cell) for cell in cells[:50]):
        is_date = ~np.isnat(date_readings(sample, None)[0])
        if _nearly_all(sample, is_date):
            return "date"
    if _share(sample, VECTOR) >= MOST and _holds_vectors(split_numbers(sample)):
        return "vector"
    if _share(sample, BRACKETED) >= MOST:
        return _kind_of_lists(sample)
    if is_named_tags or _holds_tags(sample):
        return "tags"
    n_words = np.mean([len(cell.split()) + len(UNSPACED.findall(cell)) / 2 for cell in cells])
    is_varied = len(set(cells)) > len(cells) / 2
    # Short phrases that never recur would say nothing as categories.
    are_unique = len(set(cells)) >= max(2 * MANY_VALUES, UNIQUE * len(cells))
    is_text = (n_words >= MIN_WORDS_OF_TEXT and is_varied) or (n_words >= 2 and are_unique)
    return "text" if is_text else "category"


def _nearly_all(sample: pa.Array, passes: Bools) -> bool:
    n_passing, n_failing = (len(sample.filter(side).unique()) for side in (passes, ~passes))
    has_one_slip = (~passes).sum() == 1 and n_passing >= FEW_WORDS
    has_word_for_blank = n_passing >= MANY_VALUES and n_failing <= FEW_WORDS
    return bool(passes.mean() >= MOST or has_one_slip or has_word_for_blank)


def _kind_of_lists(sample: pa.Array) -> Kind:
    """Shops also keep a description as a list, of sentences."""
    n_words = list_lengths(pc.utf8_split_whitespace(as_tags(sample).flatten()))
    return "text" if n_words.sum() > 2 * MAX_WORDS_OF_TAG * len(n_words) else "tags"


def _holds_tags(sample: pa.Array) -> bool:
    """Whether cells are lists: their parts are short, and recur more than the whole cells do."""
    tags = as_tags(sample)
    parts, counts = tags.flatten(), list_lengths(tags)
    if counts.max() < 2 or list_lengths(pc.utf8_split_whitespace(parts)).mean() > MAX_WORDS_OF_TAG:
        return False
    if _share(without_entities(sample), "[|;]") > 0:
        return True
    # "Tan, Amy" has two parts at most, and neither is ever a whole cell.
    paired = tags.filter(counts == 2).flatten()
    also_alone = as_flags(pc.is_in(paired, tags.filter(counts == 1).flatten()))
    are_lists = (counts > 2).mean() > 1 - MOST or (
        (counts == 2).mean() > 1 - MOST and also_alone.mean() > 1 / 2
    )
    return bool(are_lists) and len(parts.unique()) < len(parts) / 2


def _holds_vectors(lists: pa.Array) -> bool:
    """Lists of numbers are vectors, unless they may be sets of codes, such as [3, 17]."""
    sample = _sample(lists)[:200]
    values, counts = sample.flatten(), list_lengths(sample)
    if not (is_numeric(values) and len(values)):
        return False
    floats = as_floats(values)
    if (floats != np.round(floats)).any():
        return True
    rows = np.split(floats, np.cumsum(counts)[:-1])
    return len(set(counts) - {0}) == 1 and any(len(set(row)) < len(row) for row in rows)
