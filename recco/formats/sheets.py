"""Spreadsheets: xlsx, and the other workbooks that calamine reads."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from recco import limits
from recco.errors import NoRatings, ReccoError
from recco.formats.layout import Expectation, named_header, table_of
from recco.formats.sources import Source, any_error_is_damage, open_zip
from recco.formats.table import Dialect, Row, Table, extent
from recco.messages import option
from recco.tables.cells import Batch

Sheet = tuple[list[Row], list[tuple[int, int]]]
"""The rows that are not empty, and the row and place of each formula that has no value."""

# Calamine tells neither a sheet's size before it fills it, nor a blank from a formula's lost value.
_CELL = rb'<(?:\w+:)?c r="([A-Z]{1,3})([0-9]{1,9})"'
_FAR_CORNER = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})([0-9]{1,9})"')
_FILLED = re.compile(_CELL + rb"[^>]*(?<!/)><(?!/)")
_UNCALCULATED = re.compile(
    _CELL + rb'(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def sheet_table(source: Source, expected: Expectation, dialect: Dialect) -> Table:
    with any_error_is_damage(source.name):
        source.stream.seek(0)
        book = CalamineWorkbook.from_filelike(source.stream)
        title, (rows, formulas) = _choose(book, source, dialect.sheet)
    facts = {"format": "spreadsheet", "sheet": title}
    table = table_of(source.name, rows, expected, dialect.header, facts, "row")
    read = table.batches

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for row, place in formulas:
            if place in wanted and row > table.facts["n_top_lines"]:
                raise ReccoError(
                    f"{table.origin} {row}, {table.columns.label(place)}: a formula has no stored "
                    "value. Open the workbook in a spreadsheet, and save it again."
                )
        return read(wanted)

    table.batches = batches
    return table


def _choose(book: CalamineWorkbook, source: Source, choice: str | int | None) -> tuple[str, Sheet]:
    """The chosen sheet; or else the only one with cells, or the only one with a known header."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    titles = [sheet.name for sheet in sheets]
    if choice is None:
        candidates = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        candidates = [title for title in titles if title.casefold() == str(choice).casefold()]
        candidates = candidates or [t for n, t in enumerate(titles, 1) if str(n) == str(choice)]
    filled = {title: read for title in candidates if (read := _sheet(book, source, title))[0]}
    if candidates and not filled:
        raise NoRatings(f"{source.name} is empty.")
    headed = [t for t in filled if named_header([c for _, c in filled[t][0]]) is not None]
    if len(chosen := headed or list(filled)) != 1:
        raise ReccoError(
            f"{source.name} has the sheets {', '.join(map(repr, titles))}. "
            f"Choose one with {option('sheet')}."
        )
    return chosen[0], filled[chosen[0]]


def _sheet(book: CalamineWorkbook, source: Source, title: str) -> Sheet:
    xml = _xml(source, title) if source.head().startswith(b"PK") else b""
    # One stray value in a far corner would fill the whole rectangle. Formatting alone would not.
    if _n_cells(_FAR_CORNER.findall(xml[:4096])) > limits.MAX_SHEET_CELLS:
        what, n_cells = f"A sheet of {source.name}", _n_cells(_FILLED.findall(xml))
        cure = "Delete the cells far from the table, or save it as CSV."
        limits.check_size(what, n_cells, limits.MAX_SHEET_CELLS, "cells", cure)
    sheet = book.get_sheet_by_name(title)
    top, left = sheet.start or (0, 0)
    rows = enumerate(([_text(cell) for cell in row] for row in sheet.to_python()), start=top + 1)
    formulas = [(int(row), _column(name) - 1 - left) for name, row in _UNCALCULATED.findall(xml)]
    return [(number, cells) for number, cells in rows if extent(cells)], formulas


def _xml(source: Source, title: str) -> bytes:
    with open_zip(source) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return b""
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{part}"))
            for part in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        sheet = next(s for s in book.iterfind(".//{*}sheet") if s.get("name") == title)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
        return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _n_cells(cells: list[tuple[bytes, bytes]]) -> int:
    widths, heights = {_column(name) for name, _ in cells}, {int(row) for _, row in cells}
    return max(widths, default=0) * max(heights, default=0)


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**n for n, letter in enumerate(reversed(letters)))


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < 2**53:  # a larger one has lost digits, and should show it
        return str(int(cell))
    has_three_decimals = cell == round(cell, 3) != round(cell, 2)  # 1.234 could pass for 1,234
    return (
        f"{cell:.4f}" if has_three_decimals else f"{cell:e}" if abs(cell) >= 2**53 else repr(cell)
    )
