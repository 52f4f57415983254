"""The ways of writing CSV: telling which one a text is in, and handing it to Arrow's parser."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from recco.errors import ReccoError
from recco.formats.layout import MAX_TITLE_ROWS, Expectation, named_header, usual
from recco.messages import option
from recco.tables.cells import TEXT, plain
from recco.tables.header_words import role_of
from recco.tables.numbers import is_number

SEPARATORS = ("::", "\t", ";", ",", "|")
"""Where several split the lines equally well, the first wins: `a;b;4,5` has a decimal comma."""
SEPARATOR_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}

BREAK = "\0"
"""Stands for a line break within quotes, so that each row is one line. No text holds it."""
STRAY = "\r"
"""Marks a quote that opens a field, and is closed on a later line but not at a field's end."""


@dataclass(frozen=True)
class Syntax:
    separator: str
    """A space stands for any run of spaces and tabs."""
    quotes: bool = True

    @property
    def delimiter(self) -> str:
        """Arrow needs a single ASCII character."""
        return self.separator if len(self.separator.encode()) == 1 else "\x1f"

    def standard(self, text: str) -> str:
        """Whole lines as standard CSV with a line a row. An open quote takes all the rest."""
        text = "\n" + text.replace(
            "\t" if self.separator == " " else self.separator, self.delimiter
        )
        if self.separator == " ":
            text = re.sub(r'("[^"\n]*")|(?<= ) +', r"\1", text) if "  " in text else text
            text = text.replace(" \n", "\n").replace("\n ", "\n")
        if self.quotes and '"' in text and not self._is_plain(text):
            text = self._quoted.sub(_standard_field, text)
        return text[1:]

    def parse(self, text: str, width: int) -> tuple[list[pa.Array], dict[int, int]]:
        """The columns of the standard lines that have `width` fields, and the others' widths."""
        names, data, others = list(map(str, range(width))), text.encode(), {}

        def skip(row: csv.InvalidRow) -> str:
            others[row.number - 1] = row.actual_columns
            return "skip"

        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self.quotes and '"',
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            # Arrow would copy its default words for null, true and false into each column.
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, TEXT),
                null_values=[],
                true_values=[],
                false_values=[],
            ),
        )
        columns = [plain(column) for column in table.columns]
        if BREAK in text:
            columns = [pc.replace_substring(column, BREAK, "\n") for column in columns]
        return columns, others

    def widths(self, lines: Sequence[str]) -> list[int]:
        """The number of fields in each of some standard lines."""
        others = self.parse("\n".join([*lines, ""]), 1)[1] if lines else {}
        return [others.get(number, 1) for number in range(len(lines))]

    def has_stray_quote(self, text: str) -> bool:
        return any(found["end"] for found in self._quoted.finditer("\n" + text))

    @property
    def _quoted(self) -> re.Pattern[str]:
        """A field that starts with a quote: sound, or with backslashes as escapes, or neither."""
        ends = f"[{re.escape(self.delimiter)}\n]"
        return re.compile(
            rf'(?P<start>{ends}) *+"(?:(?P<sound>(?:[^"]++|"")*+)"(?= *+{ends})'
            rf'|(?P<escaped>(?:[^"\\]++|\\.)*+)"(?={ends})|(?:[^"]++|"")*+(?P<end>"?))'
        )

    def _is_plain(self, text: str) -> bool:
        """Whether all quotes enclose whole fields on one line. Arrow checks that far faster."""
        mark = rf"\x{ord(self.delimiter):02x}\n"
        pattern = rf'^(?:(?:"(?:[^"\n]|"")*"|[^"{mark}]*)[{mark}])*$'
        return pc.match_substring_regex(pa.scalar(text), pattern).as_py()


def _standard_field(found: re.Match[str]) -> str:
    if (body := found["sound"]) is None and found["escaped"] is not None:
        body = re.sub(r'\\(["\\])', r"\1", found["escaped"]).replace('"', '""')
    if body is not None:
        return found["start"] + f'"{body}"'.replace("\n", BREAK)
    # Two stray quotes would swallow the rows between them, but seldom end on a field.
    field = found[0][1:].lstrip(" ")
    return found["start"] + field.replace("\n", STRAY if found["end"] else BREAK)


def find_syntax(lines: list[str], separator: str | None, expected: Expectation) -> Syntax:
    """From a text's first lines that are not blank, unless the separator is given."""
    separator = _find_separator(lines, expected) if separator is None else separator
    separator = SEPARATOR_NAMES.get(separator, separator)
    if not re.fullmatch('[^"\r\n\0]+', separator):
        raise ReccoError(f"{separator!r} cannot be the {option('separator')}. Try ';' or tab.")
    # Files of tabs and pipes are often written with no quoting, and a title may start with a quote.
    is_unquoted = separator in ("\t", "|") and Syntax(separator).has_stray_quote("".join(lines))
    return Syntax(separator, quotes=not is_unquoted and separator != "::")


def _find_separator(lines: list[str], expected: Expectation) -> str:
    def merit(separator: str) -> tuple[bool, bool, float]:
        syntax = Syntax(separator, separator != "::")
        rows = syntax.standard("".join(lines)).split("\n")[:-1]
        width = usual(widths := syntax.widths(rows) or [1])
        share = widths.count(width) / len(widths) if width > 1 else 0
        top = [row[:2000].replace('"', "").split(syntax.delimiter) for row in rows[:MAX_TITLE_ROWS]]
        return named_header(top) is not None, width >= expected.min_width and share >= 0.5, share

    merits = {mark: merit(mark) for mark in SEPARATORS if any(mark in line for line in lines)}
    best = max(merits, key=merits.__getitem__, default=",")
    has_header, fits, _ = merits.get(best, (False, False, 0))
    if has_header or fits:
        return best
    if expected.min_width == 1 and lines and role_of(lines[0]) and best not in lines[0]:
        return "\x1f"  # a list under its header, whose ids may hold any separator
    # Spaces come last, since titles and labels hold them too.
    splits_words = expected.min_width > 1 or all(
        map(is_number, "".join(lines[1:] or lines).split())
    )
    return " " if splits_words and merit(" ") > merits.get(best, (False, False, 0)) else best
