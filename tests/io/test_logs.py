import bz2
import gzip
import io
import lzma
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from recco import ReccoError, read_ratings
from recco.formats import decoding
from recco.io.logs import read_pairs

ROWS = [["zoë", "Léon", 4.5], ["zoë", "Run, Run", 0.0], ["042", "Léon", 2.0], ["NA", "42", 3.0]]
BODY = 'zoë,Léon,4.5\nzoë,"Run, Run",0\n042,Léon,2\nNA,42,3\n'
CLEAN = "user,item,rating\n" + BODY
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "rating"])


def rows(path, **options):
    return read_ratings(path, **options).to_frame().iloc[:, :3].to_numpy().tolist()


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return buffer.getvalue()


def saved(writer, **options):
    writer(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


SPELLINGS = {
    "clean": CLEAN,
    "no header": BODY,
    "no last line end": CLEAN.strip(),
    "old Mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + BODY,
    "decomposed accent": CLEAN.replace("ë", "e\u0308", 1),
    "titles": "Our ratings,,\nExported:,2024-01-31,\n,,\n" + CLEAN,
    "comment, no header": "# made on Monday\n" + BODY,
    "a padded title, no header": "Our ratings,,\n,,\n" + BODY,
    "full-width digits, no header": BODY.replace("4.5", "\uff14.5"),
    "an encoding named in a cell": FRAME.assign(note="charset=windows-1252").to_csv(),
    "German words in another order": FRAME.iloc[:, [1, 0, 2]].to_csv(
        header=["Artikel", "Kunde", "Bewertung"], index=False
    ),
    "dates first, no header": "".join(f"2024-1-5,{line}\n" for line in BODY.splitlines()),
    "empty rows": CLEAN.replace("042", ",,\n\n  \n042") + ",,\n",
    "spaces after commas": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "unknown words": "Wer,Was,Note\n" + BODY,
    "German Excel": ("sep=;\r\n" + FRAME.to_csv(sep=";", decimal=",", index=False)).encode(
        "cp1252"
    ),
    "UTF-16": FRAME.to_csv(sep="\t", index=False).encode("utf-16"),
    "pandas index": FRAME.to_csv(),
    "pandas without names": FRAME.set_axis(range(3), axis=1).to_csv(),
    "other names and order": FRAME.set_axis(["Customer ID", "SKU", "Stars (0-5)"], axis=1)
    .iloc[:, ::-1]
    .to_csv(index=False),
    "a review over two lines": FRAME.assign(review='Well,\n"fine"').to_csv(index=False),
    "double colons": "".join("{}::{}::{}\n".format(*row) for row in ROWS),
    "pipes": FRAME.to_csv(sep="|", header=False, index=False),
    "aligned by spaces": ' zoë  Léon 4.5\n zoë  "Run, Run"\t0 \n 042  Léon 2\n NA   42   3\n',
    "a header in a comment": "# Monday\n# item user rating\n"
    'Léon zoë 4.5\n"Run, Run" zoë 0\nLéon 042 2\n42 NA 3',
    "JSON Lines": FRAME.to_json(orient="records", lines=True),
    "JSON array": FRAME.to_json(orient="records", indent=2),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(README_txt="About", log_csv=CLEAN),
    "zip of a data set": zipped(movies_csv="movieId,title", ratings_csv=CLEAN),
    "Parquet": saved(FRAME.astype({"item": "category"}).to_parquet),
    "xlsx": saved(FRAME.to_excel, startrow=2, startcol=1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_ratings(file, spelling):
    assert rows(file(SPELLINGS[spelling])) == ROWS


REFUSALS = {
    "extra field": (CLEAN + "al,Léon,3,5\n", "line 6: 4 fields where there should be 3"),
    "extra field in the only row": ("user,item,rating\nu,a,3,5\n", "line 2: 4 fields"),
    "extra field, no header": ("u,a,3,5\nv,a,2,5\n", "columns 3, 4 could hold the rating"),
    "extra field before a separator": ("user,item,rating,\na,x,1,\nb,x,3,5,\n", "line 3: 4 fields"),
    "cut short": (CLEAN + "al,Lé", "line 6: 2 fields"),
    "first row cut short": ("al,Léon\n" + BODY, "line 1: 2 fields"),
    "word": (CLEAN + "al,Léon,four\n", "line 6, column 'rating': 'four'"),
    "word in the first row": ("al,Heat,four\n" + BODY, "line 1, column 3: 'four'"),
    "word beside new ids": ("u1,p1,good\nu2,p2,4\n", "line 1, column 3: 'good'"),
    "row numbers, no header": (FRAME.to_csv(header=False), "1, 2, 3 could hold the user"),
    "three unknown ids": ("review,guest,hotel,stars\n9,al,x,3\n", "'hotel' could hold the user"),
    "after a quoted line break": ('user,item,rating,note\na,x,1,"b\n\nc"\n\nb,x,?!,\n', "line 6,"),
    "infinity": (CLEAN + "al,Léon,inf\n", "line 6, column 'rating': 'inf'"),
    "overflow": (CLEAN + "al,Léon,1e999\n", "line 6, column 'rating': '1e999' is too large"),
    "blank id": (CLEAN + "\nal,Léon,\n ,Léon,3\n", "line 8: the user column is blank"),
    "negative weight": ("user,item,rating,weight\na,x,1,-1\n", "line 2, column 'weight'"),
    "open quote": (CLEAN + 'al,"Léon,3\nbo,Léon,4\n', "line 6: a quote"),
    "two stray quotes": (CLEAN + 'al,"A,3\nbo,B,4\ncy,"C,5\n', "line 6: a quote"),
    "thousands or decimal": ('user,item,plays\na,x,"1,200"\nb,x,7\n', "line 2.*thousands"),
    "thousands with points": ("user;item;plays\na;x;1.200\nb;x;7\n", "line 2.*thousands"),
    "two ratings": ("user,item,plot,acting\na,x,1,2\n", "'plot', 'acting'.*--rating-column"),
    "two users": ("user_id,customer_id,item,rating\n1,2,3,4\n", "--user-column"),
    "no user": ("item,rating,comment\nx,3,good\n", "no user column"),
    "header or data": ("0,1,2\n5,7,3\n", "--header or --no-header"),
    "header only": ("user,item,rating\n", "holds no ratings"),
    "nothing": ("\n\n", "is empty"),
    "ids from Excel": ("user,item,rating\n1.23457E+17,x,3\n", "lost its last digits"),
    "ids from pandas": ("1,a,3\n2,b,4\n1.0,c,5\n2.0,a,1\n", "'1' and '1.0'"),
    "two encodings": ("al,Léon,3\n".encode() + "bo,Léon,3\n".encode("cp1252"), "two encodings"),
    "UTF-16 without a mark": ("a,x,1\n".encode("utf-16-le"), "NUL.*--encoding"),
    "broken JSON": ('{"user": 1, "item": 2, "rating": 3}\n{"user": 1,\n', "line 2 is not JSON"),
    "gzip cut short": (gzip.compress(CLEAN.encode())[:-9], "damaged or cut short"),
    "Parquet cut short": (SPELLINGS["Parquet"][:-20], "damaged or cut short"),
    "zip of several": (zipped(a_csv=CLEAN, b_csv=CLEAN), r"2 files \(a.csv, b.csv\)"),
    "pickle": (saved(FRAME.to_pickle), "is a pickle"),
}


@pytest.mark.parametrize("fault", REFUSALS)
def test_a_fault_is_refused_with_its_cause(file, fault):
    content, message = REFUSALS[fault]
    with pytest.raises(ReccoError, match=message):
        read_ratings(file(content))


@pytest.mark.parametrize("block_bytes", [64, 1 << 22])
def test_every_line_is_accounted_for(file, monkeypatch, block_bytes):
    monkeypatch.setattr(decoding, "BLOCK_CHARACTERS", block_bytes)
    lines = ["Title", "user,item,rating,weight,note", *(f"u{n},x,3,1," for n in range(40))]
    lines += [
        "",
        ",,,,",
        "u0,x,4,1,",
        "a,x,NA,1,",
        "b,x,?,1,",
        ",x,oops,0,",
        'c,x,1,1,"' + "é\n" * 60 + '"',
    ]
    ratings = read_ratings(file("\n".join(lines)))
    intake, (facts,) = ratings.intake, ratings.intake.source["files"]
    assert (len(ratings), intake.n_duplicates, intake.n_blank, intake.n_zero_weight) == (
        41,
        1,
        2,
        1,
    )
    counts = [
        facts[f"n_{kind}"] for kind in ("top_lines", "rows", "empty_lines", "continued_lines")
    ]
    assert (counts, facts["n_lines"]) == ([2, 45, 2, 60], 109)


def test_an_accent_far_into_a_file_sets_the_encoding(file, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_CHARACTERS", 64)
    text = "".join(f"{n},plain,3\n" for n in range(30)) + "0,Léon,4\n"
    for encoding in ("utf-8", "cp1252"):
        assert rows(file(text.encode(encoding)))[-1] == ["0", "Léon", 4]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_block_may_end_anywhere(file, monkeypatch, encoding, line_end):
    path = file((BODY + "🎬,語,1").replace("\n", line_end).encode(encoding))
    for size in range(1, 20):
        monkeypatch.setattr(decoding, "BLOCK_CHARACTERS", size)
        ratings = read_ratings(path)
        assert ratings.to_frame().to_numpy().tolist() == [*ROWS, ["🎬", "語", 1]]
        assert ratings.intake.source["files"][0]["n_lines"] == 5


@pytest.mark.parametrize(
    ("header", "later", "earlier", "kept"),
    [
        ("", '"March 5, 2024"', '"Jan 5, 2024"', 1),
        ("", "0-34-53918-2", "0-34-53918-1", 2),
        ("user,item,rating,purchase_date\n", "2024-03-05", "2024-01-05", 1),
        ("user,item,rating,review_ts\n", "1700000009", "1700000001", 1),
        ("user,item,rating,session\n", "1700000009", "1700000001", 2),
        ("user,item,rating,release_date\n", "1995-03-05", "1995-01-05", 2),
    ],
)
def test_a_further_column_is_the_time_only_if_it_dates_the_rating(
    file, header, later, earlier, kept
):
    assert rows(file(f"{header}a,x,1,{later}\na,x,2,{earlier}\n")) == [["a", "x", kept]]


def test_options_override_what_would_be_found(file):
    path = file("a~~b~~c~~weight\n5~~Юля~~x~~70\n".encode("cp1251"))
    options = {"separator": "~~", "encoding": "cp1251", "header": True, "weight_column": "none"}
    ratings = read_ratings(path, user_column="B", item_column=3, rating_column="1", **options)
    assert ratings.to_frame().to_numpy().tolist() == [["Юля", "x", 5]]
    assert rows(file("0,1,2\n5,7,3\n"), header=False) == [["0", "1", 2], ["5", "7", 3]]


@pytest.mark.parametrize(
    "option",
    [
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"separator": '"'},
        {"rating_column": 9},
        {"scale": "5"},
        {"duplicates": "first"},
        {"dates": "us"},
        {"missing": "x"},
        {"user_column": 1, "item_column": 1},
    ],
)
def test_a_bad_option_is_refused(file, option):
    with pytest.raises(ReccoError):
        read_ratings(file(CLEAN), **option)


def test_a_path_that_is_no_file_is_refused(tmp_path):
    for path, message in [
        (tmp_path / "no.csv", "No such file"),
        (tmp_path, "directory"),
        (FRAME, "path"),
        (io.StringIO(CLEAN), "not this StringIO"),
    ]:
        with pytest.raises(ReccoError, match=message):
            read_ratings(path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(SPELLINGS["gzip"])))
    assert rows("-") == ROWS


def test_parts_make_one_log_in_their_natural_order(file, tmp_path):
    pd.DataFrame({"user": [7, 8], "item": [1, 1], "rating": [1, 2]}).to_parquet(
        tmp_path / "p2.parquet"
    )
    pd.DataFrame({"item": ["1"], "user": ["7"], "rating": [5.0]}).to_parquet(
        tmp_path / "p10.parquet"
    )
    expected = [["8", "1", 2], ["7", "1", 5]]
    assert rows(map(tmp_path.joinpath, ["p2.parquet", "p10.parquet"])) == expected
    assert rows(tmp_path) == rows(tmp_path / "p*.parquet") == expected
    weighted = file("user,item,rating,weight\nal,1,3,2\n")
    assert read_ratings([tmp_path / "p2.parquet", weighted]).weights.tolist() == [1, 1, 2]
    with pytest.raises(ReccoError, match=r"bad\.csv, line 2: the item"):
        read_ratings([weighted, file("a,x,1\nb,,2\n", "bad.csv")])


def test_a_part_without_the_header_of_the_first_is_not_guessed_at(file):
    with pytest.raises(ReccoError, match="Give each part its header"):
        read_ratings([file("item,user,rating\n1,2,3\n", "a.csv"), file("4,5,1\n", "b.csv")])


def test_a_workbook_with_two_logs_needs_a_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        FRAME[:1].to_excel(book, sheet_name="2023", index=False)
        FRAME.to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(ReccoError, match=r"'2023', '2024'.*--sheet"):
        read_ratings(path)
    assert rows(path, sheet="2024") == rows(path, sheet=2) == ROWS


def test_eachmovie_votes_give_stars_weights_and_times(file):
    ratings = read_ratings(
        file("7\t3\t0.60\t1.00\t2/3/96 8:05:00\n7\t9\t0.00\t0.50\t1/4/97 23:59:01\n")
    )
    assert ratings.values.tolist() == [3, 0]
    assert ratings.weights.tolist() == [1, 0.5]
    assert (ratings.times == np.array(["1996-02-03T08:05", "1997-01-04T23:59:01"], "M8[s]")).all()


def test_a_newcomers_file_needs_no_user(file):
    for text in ("Léon,4\nHeat,2\n", "rating,title\n4,Léon\n2,Heat\n"):
        assert rows(file(text), lone_user="you") == [["you", "Léon", 4], ["you", "Heat", 2]]
        (facts,) = read_ratings(file(text), lone_user="you").intake.source["files"]
        assert list(facts["columns"]) == ["item", "rating"]
    assert rows(file(CLEAN), lone_user="you") == rows(file(BODY), lone_user="you") == ROWS


def test_pairs_keep_their_rows_and_ignore_other_columns(file):
    expected = [["7", "x"], ["07", "y"], ["7", "x"]]
    for text in (
        "7,x\n07,y\n7,x\n",
        "rating,item,user\n,x,7\noops,y,07\n3,x,7\n",
        "7 x 1\n07 y 2\n7 x 3",
    ):
        assert read_pairs(file(text)).to_numpy().tolist() == expected
    with pytest.raises(ReccoError, match="line 3: the item column is blank"):
        read_pairs(file("user,item\n7,x\n8,\n"))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Wer,Was\nu1,p1\nu2,p2\n", ["u1", "p1"]),
        ("Kunde,Artikel\nal,Heat\n", ["al", "Heat"]),
        ("Pairs,\n,\nu1,p1\nu2,p2\n", ["u1", "p1"]),
        ("newcomer,p1\nu1,p2\nu2,p3\n", ["newcomer", "p1"]),
        ("al,Stars\nbo,Heat\n", ["al", "Stars"]),
    ],
)
def test_where_the_pairs_begin(file, text, first):
    assert read_pairs(file(text)).iloc[0].tolist() == first


@pytest.mark.parametrize(
    ("name", "options", "counts"),
    [
        ("ml-100k/u.data", {}, (100_000, 943, 1682)),
        ("ml-1m/ratings.dat", {}, (1_000_209, 6040, 3706)),
        ("movietweetings/ratings.dat", {}, (100_000, 16_554, 10_506)),
        ("filmtrust/ratings_*.txt", {}, (35_494, 1508, 2071)),
        ("eachmovie/subset-from-r.csv", {}, (199_876, 5055, 1597)),
        ("jester/jester-data-1.zip", {"wide": True, "missing": 99}, (1_810_455, 24_983, 100)),
    ],
)
def test_published_logs(data, name, options, counts):
    ratings = read_ratings(data / "published" / name, **options)
    assert (len(ratings), *ratings.shape) == counts
