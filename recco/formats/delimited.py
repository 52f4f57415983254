"""CSV and its kin, a block at a time, with the line that each row starts on."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recco import limits
from recco.compute.arrays import Bools, Ints
from recco.errors import ReccoError
from recco.formats.dialects import BREAK, STRAY, Syntax, find_syntax
from recco.formats.layout import Expectation, find_layout, named_header, usual
from recco.formats.table import Dialect, Row, Table, extent, wrong_width
from recco.tables.cells import Batch, as_flags
from recco.tables.columns import SAMPLE_ROWS
from recco.tables.numbers import is_word

MIN_LINES = 100
"""Arrow pays for each column of each block, so the blocks of a very wide table are joined."""


def delimited_table(
    name: str, blocks: Iterator[str], expected: Expectation, dialect: Dialect, facts: dict[str, Any]
) -> Table:
    blocks = _joined(blocks)
    head, separator, first_line = next(blocks, "\n"), dialect.separator, 1
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\n', head):  # a hint to Excel
        separator, first_line, head = separator or declared[1], 2, head[declared.end() :]
    sample = list(islice(filter(str.strip, io.StringIO(head)), SAMPLE_ROWS))
    syntax, origin = find_syntax(sample, separator, expected), f"{name}, line"
    if syntax.separator == " ":  # the words of a comment would pass for a row
        head = _without_comments(head)
    texts = _standard(chain([head], blocks), syntax, origin, first_line)
    head, head_lines = next(texts, ("", np.array([first_line])))
    rows = _first_rows(head, head_lines, syntax, name)
    layout, first = find_layout(rows, expected, dialect.header, name)
    # The fields outnumber the columns where lines end with a separator.
    width, n_fields = layout.width, max(layout.width, usual([len(cells) for _, cells in rows]))
    shape = _RowShape(syntax.delimiter, width, n_fields, expected.has_loose_text)
    data_line = int(rows[first][0] if rows[first:] else head_lines[-1])
    n_top = int(np.searchsorted(head_lines, data_line))
    facts.update(format="text", separator=syntax.separator)
    facts.update(n_top_lines=data_line - 1, n_continued_lines=0)

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for text, lines in chain([(head.split("\n", n_top)[-1], head_lines[n_top:])], texts):
            if not text:
                continue
            columns, odd = syntax.parse(text, n_fields)
            if odd:
                rows = text.split("\n")
                for number, count in odd.items():
                    rows[number] = shape.mended(rows[number], count, f"{origin} {lines[number]}")
                columns, _ = syntax.parse("\n".join(rows), n_fields)
            if n_fields > width and not (fits := _empty(columns[width:])).all():
                raise wrong_width(f"{origin} {lines[fits.argmin()]}", n_fields, width)
            empty = _empty(columns)
            facts["n_empty_lines"] += int(empty.sum())
            facts["n_continued_lines"] += int(lines[-1] - lines[0]) - len(empty)
            if empty.any() and width > 1 and f"\n{syntax.delimiter * (width - 1)}\n" in text:
                facts["has_bare_separators"] = True
            yield Batch([columns[place] for place in wanted], lines[:-1]).select(~empty)

    return Table(name, layout, batches, facts)


class _RowShape(NamedTuple):
    delimiter: str
    width: int
    n_fields: int
    has_loose_text: bool

    def mended(self, row: str, count: int, place: str) -> str:
        """A row of `count` fields as one of `n_fields`, if nothing is lost by that."""
        mark, width = self.delimiter, self.width
        # The row may lack, or add, empty fields at its end.
        empty_end = re.match(f'(?: *+(?:"")?{re.escape(mark)})*+', row[::-1])
        kept = row[: len(row) - len(empty_end[0])] if empty_end else row
        n_filled = count - row.count(mark, len(kept))
        if kept.strip() in ("", '""') or n_filled <= width <= count:
            return kept + mark * (self.n_fields - n_filled)
        # After an id and numbers, a last column of text may hold the separator.
        *cells, last = row.split(mark, width - 1)
        is_loose = self.has_loose_text and '"' not in row and not any(map(is_word, cells[1:]))
        if count > width and is_loose:
            return mark.join([*cells, f'"{last}"']) + mark * (self.n_fields - width)
        raise wrong_width(place, count if count < width else n_filled, width)


def _joined(blocks: Iterator[str]) -> Iterator[str]:
    for text in blocks:
        while not re.match(rf"(?:.*\n){{{MIN_LINES}}}", text) and len(text) < 2 * limits.MAX_LINE:
            if not (block := next(blocks, "")):
                break
            text += block
        yield text


def _standard(
    blocks: Iterator[str], syntax: Syntax, origin: str, line: int
) -> Iterator[tuple[str, Ints]]:
    """Whole rows as standard CSV, with the line that each starts on and the line after the last."""
    unclosed = ""
    for block in blocks:
        text = syntax.standard(unclosed.replace(BREAK, "\n") + block)
        # A stray quote is refused after the rows ahead of it, as one that is never closed.
        stop = text.rfind("\n", 0, text.find(STRAY) if STRAY in text else None) + 1
        text, unclosed = text[:stop], text[stop:]
        heights = np.ones(text.count("\n"), np.int64)
        if BREAK in text:
            heights += [row.count(BREAK) for row in text.split("\n")[:-1]]
        lines = line + np.append(0, heights.cumsum())
        line = int(lines[-1])
        if STRAY in unclosed or len(unclosed) > limits.MAX_LINE:
            break
        if text:
            yield text, lines
    if unclosed:
        when = f"not closed within {limits.MAX_LINE:,} characters"
        when = when if len(unclosed) > limits.MAX_LINE else "never closed"
        raise ReccoError(
            f'{origin} {line}: a quote (") is opened and {when}. Close it, or remove it.'
        )


def _first_rows(text: str, lines: Ints, syntax: Syntax, name: str) -> list[Row]:
    """The first rows that are not empty, each with as many cells as it has."""
    filled = (
        (int(line), row[:-1])
        for line, row in zip(lines, io.StringIO(text), strict=False)
        if row.strip(f'{syntax.delimiter}" \t\n')
    )
    texts = dict(islice(filled, SAMPLE_ROWS))
    widths = dict(zip(texts, syntax.widths(list(texts.values())), strict=True))
    rows: dict[int, Sequence[str]] = {}
    for width in sorted(set(widths.values()), reverse=True):
        limits.check_size(name, width, limits.MAX_COLUMNS, "columns", "Save it with a row a value.")
        alike = [line for line in texts if widths[line] == width]
        columns, _ = syntax.parse("".join(f"{texts[line]}\n" for line in alike), width)
        rows.update(zip(alike, zip(*(c.to_pylist() for c in columns), strict=True), strict=True))
    return [
        (line, [cell.lstrip(" ") for cell in rows[line]]) for line in texts if extent(rows[line])
    ]


def _without_comments(head: str) -> str:
    """Empty the comment lines at the top, but for one that names the columns."""

    def emptied(comments: re.Match[str]) -> str:
        lines = [line[1:] for line in io.StringIO(comments[0])]
        return "".join("\n" if named_header([line.split()]) is None else line for line in lines)

    return re.sub(r"\A(?:[#%](?: .*)?\n)+", emptied, head)


def _empty(columns: Sequence[pa.Array]) -> Bools:
    """The rows in which all these columns are empty."""
    empty = np.ones(len(columns[0]), bool)
    for column in columns:
        empty &= as_flags(pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)))
        if not empty.any():
            break
    return empty
