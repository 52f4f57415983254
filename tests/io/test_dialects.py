"""A random log in a random dialect reads back the same; damaged files give only our errors."""

import csv
import gzip
import io
import os
import random
import unicodedata
import warnings
from contextlib import suppress
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io as scipy_io
from scipy import sparse

from recco import ReccoError, ReccoWarning, read_ratings, read_titles
from recco.formats import decoding
from recco.formats.reader import open_table
from recco.formats.table import Dialect
from recco.io.lists import read_ids
from recco.io.logs import LOG, read_pairs
from recco.io.matrices import read_labels, read_matrix

N_MUTATIONS = int(os.environ.get("RECCO_MUTATIONS", 40))

HEADERS = [
    ("user", "item", "rating"),
    ("USER_ID", "Movie ID", "Stars"),
    ("customer", "sku", "score"),
]


@st.composite
def saved_logs(draw):
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    letters = "ab07 ,;|:\"'#-éß€" + ("" if encoding == "cp1252" else "Ж語🎬")
    ids = st.text(letters, min_size=1, max_size=6).map(str.strip).filter(bool)
    values = st.integers(-20, 20).map(lambda n: n / 4)
    log = draw(st.dictionaries(st.tuples(ids, ids), values, min_size=1, max_size=30))
    separator, order = draw(st.sampled_from(",;\t|")), draw(st.permutations(range(3)))
    mark = draw(st.sampled_from(".,"))
    writer = csv.writer(
        text := io.StringIO(),
        delimiter=separator,
        lineterminator=draw(st.sampled_from(["\n", "\r\n", "\r"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    extra = draw(st.sampled_from([[], [""], ["note"]]))
    writer.writerows(draw(st.sampled_from([[], [["Ratings"], []]])))
    header = draw(st.sampled_from(HEADERS))
    writer.writerow([header[n] for n in order] + extra)
    for (user, item), value in log.items():
        cells = user, item, f"{value:g}".replace(".", mark)
        writer.writerow([cells[n] for n in order] + extra)
        writer.writerows(draw(st.sampled_from([[], [], [[]], [["", "", ""]]])))
    content = text.getvalue().encode(encoding)
    return log, draw(st.sampled_from([content, gzip.compress(content)]))


@settings(max_examples=100)
@given(saved_logs(), st.sampled_from([256, 1 << 22]))
def test_a_log_reads_back_in_any_dialect(tmp_path_factory, saved, block_bytes):
    log, content = saved
    path = tmp_path_factory.getbasetemp() / "log"
    path.write_bytes(content)
    with mock.patch.object(decoding, "BLOCK_CHARACTERS", block_bytes):
        read = read_ratings(path).to_frame().to_numpy().tolist()
    assert read == [
        [unicodedata.normalize("NFC", text) for text in pair] + [v] for pair, v in log.items()
    ]


def test_cells_and_line_numbers_agree_with_pythons_csv(file, monkeypatch):
    rng = random.Random(0)
    for _ in range(150):
        separator, expected = rng.choice(",;\t"), []
        writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n")
        writer.writerow(HEADERS[0])
        for _ in range(rng.randrange(1, 25)):
            cells = ["x" + "".join(rng.choices('a ,;"\n\\é', k=rng.randrange(5))) for _ in range(3)]
            expected.append((text.getvalue().count("\n") + 1, *cells))
            writer.writerow(cells + rng.choice([[], [], [], [""]]))
            text.write(rng.choice(["", "", "", "\n", " \n"]))
        monkeypatch.setattr(decoding, "BLOCK_CHARACTERS", rng.choice([1, 40, 1 << 22]))
        with open_table(file(text.getvalue()), LOG, Dialect(separator)) as table:
            read = [
                row
                for batch in table.batches(range(3))
                for row in zip(batch.lines, *(c.to_pylist() for c in batch.columns), strict=True)
            ]
        assert read == expected


def samples():
    frame = pd.DataFrame(
        {"user": ["a", "b", "a"], "item": [1, 2, 1], "rating": [1.5, 2, 3], "weight": [1, 2, 1]}
    ).assign(date=["1/2/2024 9:00", "3/4/2024", "25/4/2024"])
    cells = np.arange(6.0).reshape(2, 3)
    writers = {
        "csv": frame.to_csv,
        "bare": lambda to: frame.to_csv(to, sep=" ", header=False, index=False),
        "gzip": lambda to: frame.to_csv(to, compression={"method": "gzip", "mtime": 0}),
        "jsonl": lambda to: frame.to_json(to, orient="records", lines=True),
        "json": lambda to: frame.to_json(to, orient="values"),
        "words": frame.assign(rating=["4/5", "2 stars", "3 of 5"], date=20240131).to_csv,
        "feather": frame.to_feather,
        "parquet": frame.to_parquet,
        "xlsx": frame.to_excel,
        "wide": pd.DataFrame(cells, index=["a", "b"]).to_csv,
        "npy": lambda to: np.save(to, cells),
        "npz": lambda to: sparse.save_npz(to, sparse.csr_array(cells), compressed=False),
        "mtx": lambda to: scipy_io.mmwrite(to, sparse.coo_array(cells)),
    }
    for name, write in writers.items():
        write(buffer := io.BytesIO())
        yield pytest.param(buffer.getvalue(), id=name)


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(content) + 1)
        pieces = [
            b"",
            rng.randbytes(1),
            rng.choice([b'"', b",", b"\n", b" ", b"-", b"9" * 30]),
            content[at // 2 : at],
        ]
        content[at : at + rng.choice([0, 1, 1, 1, 5, len(content)])] = rng.choice(pieces)
    return bytes(content)


@pytest.mark.parametrize("content", list(samples()))
def test_damaged_files_give_results_or_our_own_errors(file, content):
    rng = random.Random(0)
    readers = [read_ratings, read_pairs, read_titles, read_matrix, read_labels, read_ids]

    def n_results(content):
        path, count = file(content), 0
        for read in [*readers, lambda path: read_ratings(path, wide=True)]:
            with suppress(ReccoError), warnings.catch_warnings(action="error"):
                warnings.simplefilter("ignore", ReccoWarning)
                read(path)
                count += 1
        return count

    assert n_results(content)
    n_survived = sum(n_results(mutated(content, rng)) for _ in range(N_MUTATIONS))
    assert n_survived or not content.isascii()  # a binary format may notice every change
