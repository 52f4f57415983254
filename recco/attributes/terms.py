"""Which terms each row has: its category, its tags, or the words of its text."""

import re
import unicodedata
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from recco.attributes.list_columns import is_list, list_lengths
from recco.compute.ragged import starts_of
from recco.tables.cells import TEXT

Analyzer = Callable[[str], list[str]]

ROWS_AT_ONCE = 50_000
"""Rows whose words are split at once, which bounds the temporaries."""

UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
"""Thai, Japanese and Chinese, which put no spaces between words."""

# Python's \w leaves out the vowel signs of Indic scripts.
_WORD = re.compile(rf"({UNSPACED.pattern}+)|((?:(?!{UNSPACED.pattern})[^\W_]|[\u0900-\u0dff])+)")
_IGNORED = re.compile("[\u0300-\u036f'\u2019]")  # accents and apostrophes


def whole(cell: str) -> list[str]:
    """A category or a tag, whatever its case and spacing."""
    return [" ".join(cell.casefold().split())]


def districts(postcode: str) -> list[str]:
    """A postcode and the ever larger areas around it, since few people share a whole one.

    >>> districts("55117-1234")
    ['5*', '55*', '551*', '55117']
    """
    code = re.sub(r"(?<=^\d{5})-\d{4}$|\s", "", postcode.casefold())
    return [*(code[:length] + "*" for length in (1, 2, 3) if length < len(code)), code]


def words(text: str) -> list[str]:
    """Words of two letters or more, less case and accents; or pairs of unspaced characters.

    >>> words("Léon's 2nd WALL-E"), words("千と千尋")
    (['leons', '2nd', 'wall'], ['千と', 'と千', '千尋'])
    """
    if not (text.isascii() and text.isalnum()):
        text = unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFKD", text)))
    found = []
    for run, word in _WORD.findall(text.casefold()):
        found += [run[n : n + 2] for n in range(max(1, len(run) - 1))] if run else [word]
    return [word for word in found if len(word) > 1 or UNSPACED.match(word)]


def term_batches(
    column: pa.Array, analyze: Analyzer
) -> Iterator[tuple[sparse.csr_array, pa.Array]]:
    """For each batch of rows, a 0/1 matrix (rows, terms) and those terms.

    Arrow cuts cells into tokens, so that `analyze` sees each distinct token of a batch only once.
    """
    for start in range(0, len(column), ROWS_AT_ONCE):
        cells = column.slice(start, ROWS_AT_ONCE)
        has_token, tokens = incidence(
            pc.utf8_split_whitespace(cells) if analyze is words else cells
        )
        analyzed = pa.array([analyze(token) for token in tokens.to_pylist()], pa.large_list(TEXT))
        has_term, terms = incidence(analyzed)
        matrix = has_token @ has_term
        matrix.data[:] = 1
        yield matrix, terms


def incidence(column: pa.Array) -> tuple[sparse.csr_array, pa.Array]:
    """How often each row holds each distinct value, and those values. A row may be a list."""
    if is_list(column):
        counts, values = list_lengths(column), column.flatten()
    else:
        counts, values = column.is_valid().to_numpy(zero_copy_only=False), column.drop_null()
    encoded = values.dictionary_encode()
    starts = starts_of(counts).astype(np.int32)
    entries = (np.ones(len(values), np.float32), encoded.indices.to_numpy().copy(), starts)
    matrix = sparse.csr_array(entries, shape=(len(column), len(encoded.dictionary)))
    return matrix, encoded.dictionary
