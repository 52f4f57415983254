"""Folders of parts, addresses, and the formats and dialects of other programs."""

import io
import struct
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl import Workbook
from openpyxl.styles import Font
from pyarrow import fs
from scipy import io as scipy_io

from recco import ReccoError, ReccoWarning, read_ratings, read_titles
from recco.formats import paths
from recco.io.lists import read_id_filter, read_ids
from recco.io.matrices import read_matrix
from recco.io.output import check_output

ROWS = [["007", "x", 5], ["007", "y/z", 2], ["7", "x", 2], ["bo", "y/z", 4]]
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "rating"])


def rows(path, **options):
    return sorted(read_ratings(path, **options).to_frame().iloc[:, :3].to_numpy().tolist())


@pytest.mark.parametrize("keys", [["rating"], ["user"], ["item", "rating"]])
def test_the_names_of_folders_give_columns(tmp_path, keys):
    folder = tmp_path / "weight=0" / "log"
    FRAME.assign(price=[3, 4, 3, 4]).to_parquet(folder, partition_cols=keys)
    for given in (folder, folder / "**" / "*.parquet", sorted(folder.rglob("*.parquet"))):
        assert rows(given) == ROWS
    assert rows(folder.as_uri().replace("%3D", "=")) == ROWS


@pytest.mark.parametrize("folder", ["date=2025-03-09", "dt=20250309", "year=2025/month=3/day=9"])
def test_a_folder_may_give_the_time(tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    FRAME.to_csv(tmp_path / folder / "data.csv", index=False)
    ratings = read_ratings(tmp_path)
    assert ratings.has_dates
    assert (ratings.times == np.datetime64("2025-03-09")).all()


def test_only_the_committed_parts_of_a_folder_are_read(tmp_path):
    (tmp_path / "_temporary").mkdir()
    FRAME.assign(rating=1).to_parquet(tmp_path / "_temporary" / "part-9.parquet")
    FRAME[:1].to_parquet(tmp_path / "000001_0")
    FRAME[1:].to_csv(tmp_path / "part-00000-c000.csv", index=False)
    for name, text in {"_SUCCESS": "", "part-1.csv": "", ".a.crc": "x", "README": "Hi"}.items():
        (tmp_path / name).write_text(text)
    assert rows(tmp_path) == ROWS
    FRAME.to_parquet(tmp_path / "all.parquet")
    assert rows(tmp_path / "**" / "*.parquet", duplicates="refuse") == ROWS
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ReccoError, match="Delta table"):
        rows(tmp_path)


def test_a_folder_of_separate_tables_is_not_one_log(file, tmp_path):
    for name in ("train.csv", "test.csv"):
        file(FRAME.to_csv(), name)
    with pytest.raises(ReccoError, match="Name a file in it"):
        rows(tmp_path)


def test_an_address_goes_to_its_file_system_with_both_slashes(tmp_path, monkeypatch):
    (tmp_path / "bucket" / "log").mkdir(parents=True)
    FRAME.to_parquet(tmp_path / "bucket" / "log" / "part-0.parquet")
    FRAME.to_csv(tmp_path / "bucket" / "log.csv")
    stand_in = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setattr(paths, "_file_system", lambda name: (stand_in, name.removeprefix("s3://")))
    assert rows("s3://bucket/log") == rows("s3:/bucket/log.csv") == ROWS
    with pytest.raises(ReccoError, match="Cannot read s3://bucket/none"):
        rows("s3:/bucket/none")
    with pytest.raises(ReccoError, match="Cannot write to s3://bucket/out"):
        check_output("s3:/bucket/out.csv")


def test_feather_zstd_and_json_rows(file, tmp_path):
    FRAME.to_feather(tmp_path / "log")
    packed = pa.compress(FRAME.to_csv().encode(), "zstd", asbytes=True)
    assert rows(tmp_path / "log") == rows(file(packed)) == ROWS
    assert rows(file(FRAME.to_json(orient="values"))) == ROWS
    with pytest.raises(ReccoError, match="damaged or cut short"):
        rows(file(packed[:-5]))


def test_an_unused_date_may_lie_past_the_year_9999(tmp_path):
    table = pa.table(FRAME).append_column("expires", pa.array([4_000_000] * 4, pa.date32()))
    pa.parquet.write_table(table, tmp_path / "log.parquet")
    assert rows(tmp_path / "log.parquet") == ROWS


def workbook(*cells):
    book = Workbook()
    for row in (["user", "item", "rating", "note"], *cells):
        book.active.append(row)
    book.active["XFD1048576"].font = Font(bold=True)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_workbooks_with_long_ids_far_formatting_and_formulas(file):
    assert rows(file(workbook([1234567890123456, "x", 3, "=1+1"]))) == [
        ["1234567890123456", "x", 3]
    ]
    with pytest.raises(ReccoError, match="row 3, column 'rating': a formula has no stored value"):
        rows(file(workbook(["a", "x", 3], ["b", "x", "=C2+1"])))
    with pytest.raises(ReccoError, match="lost its last digits"):
        rows(file(workbook([1.23456789012346e17, "x", 3])))


@pytest.mark.parametrize(
    ("encoding", "titles"),
    [
        ("cp1251", ["Тихая гавань", "Старый маяк"]),
        ("gb18030", ["安静的港口", "古老的灯塔"]),
        ("cp932", ["静かな港", "古い灯台の物語"]),
        ("cp1252", ["Ação em São João", "Größe"]),
        ("cp1252", ["5 €", "½"]),
    ],
)
def test_titles_in_other_alphabets(file, encoding, titles):
    text = "item,title\n" + "".join(f"{n},{title}\n" for n, title in enumerate(titles))
    assert read_titles(file(text.encode(encoding))).title.tolist() == titles


@pytest.mark.parametrize(("encoding", "title"), [("cp1250", "Pelíšky, Hoří"), ("cp949", "기생충")])
def test_a_guessed_encoding_is_shown_and_the_logs_holds_for_its_tables(
    file, tmp_path, encoding, title
):
    text, catalogue = f"item;title\n1;{title}\n", tmp_path / "items.csv"
    catalogue.write_bytes(text.encode(encoding))
    with pytest.warns(ReccoWarning, match="not UTF-8, and was read as .*--encoding") as said:
        misread = read_titles(catalogue).title[0]
    assert misread.split()[-1] in str(said[0].message)
    for content in (text.encode(encoding), text.encode()):
        catalogue.write_bytes(content)
        with warnings.catch_warnings(action="error"):
            ratings = read_ratings(file("a,1,4\nb,1,2\n"), items=catalogue, encoding=encoding)
        assert ratings.item_attributes.titles(["1"]) == [title]


def test_quotes_may_be_escaped_with_backslashes(file):
    text = 'user,item,rating\na,"A \\"B\\", C\\\\D",1\nb,"C:\\dir\\",2\nc,AC\\DC,3\n'
    assert [row[1] for row in rows(file(text))] == ['A "B", C\\D', "C:\\dir\\", "AC\\DC"]


def test_a_last_column_of_titles_may_hold_loose_commas(file):
    text = "1,2003,Dune\n2,NULL,Rise, Fall, Rise\n3,1990,Up\n"
    assert read_titles(file(text)).title.tolist() == ["Dune", "Rise, Fall, Rise", "Up"]
    with pytest.raises(ReccoError, match="line 3: 4 fields"):
        read_titles(file("item,title,genres\n1,Dune,Drama\n2,Rise, Fall,War\n3,Up,War\n"))


def test_lists_of_ids(file):
    assert read_ids(file('{"items": ["x", "y"]}')) == ["x", "y"]
    assert read_ids(file("item\nRun, Run\nHeat\n")) == ["Run, Run", "Heat"]
    assert read_ids(file("On sale\n\nitem_id\nx\ny\n")) == ["x", "y"]
    with pytest.raises(ReccoError, match="is empty"):
        read_ids(file("[]"))
    assert read_ids(file('["07", "a,b"]')) == ["07", "a,b"]
    assert (
        read_ids(file("[\n 7,\n 12\n]"))
        == read_id_filter(file("sku,size\n7,0\n12,4"))
        == ["7", "12"]
    )
    assert read_id_filter(file("item,user\nx,al\ny,al\n")).to_numpy().tolist() == [
        ["al", "x"],
        ["al", "y"],
    ]
    for text in ("item,on_sale\nx,true\ny,false\n", "item,stock\nx,12\ny,0\n"):
        with pytest.raises(ReccoError, match=r"column '(on_sale|stock)' says no.*--where"):
            read_id_filter(file(text))


def element(kind, data):
    return struct.pack("<2I", kind, len(data)) + data + b"\0" * (-len(data) % 8)


def test_matlab_version_4_and_a_string_object_beside_the_matrix(file):
    cells = np.array([[5.0, 0, 2], [1, 7, 0]])
    old, new = io.BytesIO(), io.BytesIO()
    scipy_io.savemat(old, {"X": cells}, format="4")
    scipy_io.savemat(new, {"counts": cells})
    handle = [
        (6, struct.pack("<2I", 13, 0)),
        (5, struct.pack("<2i", 1, 1)),
        (1, b""),
        (6, bytes(4)),
    ]
    string = [(6, struct.pack("<2I", 17, 0)), (1, b"note"), (1, b"MCOS"), (1, b"string")]
    string.append((14, b"".join(element(*part) for part in handle)))
    new.write(element(14, b"".join(element(*part) for part in string)))
    for saved in (old, new):
        assert read_matrix(file(saved.getvalue())).values.tolist() == cells.tolist()
