"""JSON Lines, and a JSON array of the same objects, of rows or of ids."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from recco import limits
from recco.errors import ReccoError
from recco.formats.layout import Expectation, table_of
from recco.formats.table import Row, Table, batch_of, extent
from recco.tables.cells import Batch
from recco.tables.columns import SAMPLE_ROWS, Columns

Record = tuple[int, Any]

RECORDS_PER_BATCH = 50_000

_decode = json.JSONDecoder(strict=False).decode


def json_table(
    name: str, blocks: Iterator[str], expected: Expectation, is_array: bool, facts: dict[str, Any]
) -> Table:
    records: Iterator[Record] = _lines(name, blocks, facts)
    facts["format"], unit = ("JSON", "record") if is_array else ("JSON Lines", "line")
    if is_array:
        records = enumerate(_parse("".join(blocks), name, 1), 1)
    first = list(islice(records, RECORDS_PER_BATCH))
    fields = [*first[0][1].values()] if len(first) == 1 and isinstance(first[0][1], dict) else []
    if len(fields) == 1 and isinstance(fields[0], list):  # {"ratings": [...]}
        first, is_array = list(enumerate(fields[0], 1)), True
    if is_array and not any(isinstance(record, dict) for _, record in first):  # ids, or rows
        rows = [
            (n, [*map(_text, r if isinstance(r, list) else [r])]) for n, r in chain(first, records)
        ]
        return table_of(name, [row for row in rows if extent(row[1])], expected, None, facts, unit)

    def folded(number: int, record: Any) -> dict[str, Any]:
        if not isinstance(record, dict):
            raise ReccoError(f'{name}, {unit} {number} is not an object, such as {{"user": 1}}.')
        return {key.strip().casefold(): value for key, value in record.items()}

    def cells(records: Iterable[Record], wanted: list[str]) -> list[Row]:
        return [(n, [*map(_text, map(folded(n, r).get, wanted))]) for n, r in records]

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        wanted_keys, remaining = [keys[place] for place in wanted], chain(first, records)
        while rows := cells(islice(remaining, RECORDS_PER_BATCH), wanted_keys):
            yield batch_of(rows, len(wanted), range(len(wanted)), f"{name}, {unit}")

    keys = list(dict.fromkeys(key for record in first for key in folded(*record)))
    limits.check_size(name, len(keys), 10_000, "keys", "Give every object the same keys.")
    spellings = {key.strip().casefold(): key for _, record in reversed(first) for key in record}
    sample = [row for _, row in cells(first[:SAMPLE_ROWS], keys)]
    names = [_text(spellings[key]) for key in keys]
    return Table(name, Columns(names, sample, len(keys)), batches, facts, unit)


def _lines(name: str, blocks: Iterator[str], facts: dict[str, Any]) -> Iterator[Record]:
    lines = chain.from_iterable(block[:-1].split("\n") for block in blocks)
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield number, _parse(line, name, number)
        else:
            facts["n_empty_lines"] += 1


def _parse(text: str, name: str, line: int) -> Any:
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        raise ReccoError(
            f"{name}, line {line + error.lineno - 1} is not JSON ({error.msg}, at character "
            f"{error.colno}). Write one object a line, or an array of objects."
        ) from None
    except (RecursionError, ValueError):
        raise ReccoError(
            f"{name}, line {line} is too deeply nested, or holds a vast number."
        ) from None


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    text = "" if value is None else str(value)
    if isinstance(value, float):  # as in a frame, the number 12.0 is the id 12
        return text.removesuffix(".0")
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
