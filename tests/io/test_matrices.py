import gzip
import io
import struct

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import io as scipy_io
from scipy import sparse

from recco import ReccoError
from recco.io.completed import write_completed
from recco.io.lists import read_ids
from recco.io.matrices import read_labels, read_matrix

CELLS = np.array([[5.0, 0, 2], [1, 7, 0]])
NAMED = pd.DataFrame(CELLS, index=["al", "bo"], columns=["x", "y", "z"])


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


FORMATS = {
    "bare CSV": "5,0,2\n1,7,0\n",
    "trailing separators": "5;0;2;\n1;7;0;\n",
    "savetxt": saved(lambda to: np.savetxt(to, CELLS, header="made by hand")),
    "named CSV": NAMED.to_csv(),
    "pandas numbering": pd.DataFrame(CELLS).to_csv(),
    "years": "country,1990,2000,2010\nfr,5,0,2\nde,1,7,0\n",
    "R's short header": '"x" "y" "z"\n"al" 5 0 2\n"bo" 1 7 0\n',
    "numbered samples": "sample_id,x,y,z\n101,5,0,2\n102,1,7,0\n",
    "padded title": "Counts,,\n,,\n5,0,2\n1,7,0\n",
    "remarks": NAMED.assign(remark="ok").to_csv(),
    "Parquet": NAMED.to_parquet(),
    "xlsx": saved(NAMED.to_excel),
    "npy": saved(lambda to: np.save(to, CELLS.astype(np.uint8))),
    "npz": saved(lambda to: np.savez(to, X=CELLS, other=np.eye(2))),
    "sparse npz": saved(lambda to: sparse.save_npz(to, sparse.csc_array(CELLS))),
    "COO npz": saved(lambda to: sparse.save_npz(to, sparse.coo_array(CELLS))),
    "Matrix Market": gzip.compress(saved(lambda to: scipy_io.mmwrite(to, sparse.coo_array(CELLS)))),
    "MATLAB": saved(lambda to: scipy_io.savemat(to, {"counts": CELLS, "k": 2})),
    "IDX": gzip.compress(struct.pack(">4B3I6B", 0, 0, 8, 3, 2, 3, 1, 5, 0, 2, 1, 7, 0)),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_matrix(file, name):
    values = read_matrix(file(FORMATS[name])).values
    assert values.dtype == np.float64
    assert_array_equal(values.toarray() if sparse.issparse(values) else values, CELLS)


def test_matlab_files_bring_labels_and_names(file):
    variables = {
        "fea": sparse.csc_array(CELLS),
        "gnd": [[2.0], [1.0]],
        "ms": np.array(list("xyz"), object),
    }
    path = file(saved(lambda to: scipy_io.savemat(to, variables)))
    matrix = read_matrix(path)
    assert matrix.labels.tolist() == read_labels(path).tolist() == [2, 1]
    assert matrix.column_names == ["x", "y", "z"]


def test_a_column_of_labels_is_not_a_feature(file):
    matrix = read_matrix(file("label,x,y,z\n9,5,0,2\n4,1,7,0\n"))
    assert_array_equal(matrix.values, CELLS)
    assert matrix.labels.tolist() == [9, 4]


@pytest.mark.parametrize(
    "text",
    [
        "5.5,1,cat\n2,3,dog\n4,0,cat\n",
        "x,y,target\n5.5,1,cat\n2,3,dog\n4,0,cat\n",
        "x,y,label,note\n5.5,1,cat,a\n2,3,dog,b\n4,0,cat,c\n",
    ],
)
def test_a_column_of_words_gives_the_labels_and_costs_no_row(file, text):
    matrix = read_matrix(file(text))
    assert matrix.values.tolist() == [[5.5, 1], [2, 3], [4, 0]]
    assert matrix.labels.tolist() == ["cat", "dog", "cat"]


def test_blanks_and_a_declared_code_are_missing(file):
    values = read_matrix(file(",3,3\n99,NA,1\n"), missing=99).values
    assert_array_equal(values, [[np.nan, 3, 3], [np.nan, np.nan, 1]])


def test_a_missing_zero_takes_in_the_absent_cells_of_a_sparse_matrix(file):
    values = read_matrix(file(FORMATS["sparse npz"]), missing=0).values
    assert_array_equal(np.isnan(values), CELLS == 0)


def bad_indices():
    parts = {"format": "csr", "shape": [1, 2], "data": [1.0], "indices": [7], "indptr": [0, 1]}
    return saved(lambda to: np.savez(to, **parts))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(lambda to: np.save(to, np.array([[{}]]))), "could run code"),
        (saved(lambda to: np.save(to, CELLS))[:-1], "cut short"),
        (saved(lambda to: np.save(to, CELLS + np.inf)), "infinite"),
        (saved(lambda to: np.save(to, np.zeros((2, 2, 2)))), r"\(2, 2, 2\)"),
        (saved(lambda to: np.savez(to, p=CELLS, q=CELLS)), "one called X"),
        (bad_indices(), "damaged"),
        ("1,2,3\n4,5\n6,7,8\n", "line 2: 2 fields"),
        ("1,2,x,4\n4,5,6,7\n", "line 1, column 3: 'x'"),
        ("1,2,inf\n4,5,6\n", "line 1, column 3: 'inf'"),
        ("0,1,2\n4,5,1\n", "--header or --no-header"),
        ("5,\n,\n3,4\n", "line 2 is empty"),
    ],
    ids=range(11),
)
def test_bad_matrices_are_refused(file, content, message):
    with pytest.raises(ReccoError, match=message):
        read_matrix(file(content))


@pytest.mark.parametrize(
    "content",
    [
        "3\n1\n3\n",
        "label\n3\n1\n3",
        "3 1 3\n",
        "My classes\n\nkind\n3\n1\n3\n",
        "# Exported: Monday\n# Source: us\n3\n1\n3\n",
        "3.0e0\n1.0\n3\n",
        ",0\n0,3\n1,1\n2,3\n",
        "class,doc\n3,a\n1,b\n3,c\n",
        saved(lambda to: np.save(to, [3, 1, 3])),
        struct.pack(">4BI3B", 0, 0, 8, 1, 3, 3, 1, 3),
    ],
    ids=range(10),
)
def test_labels(file, content):
    assert read_labels(file(content)).tolist() == [3, 1, 3]


def test_labels_follow_the_row_names_where_the_file_has_them(file):
    path = file("doc,label\nbo,1\nal,2\n")
    assert read_labels(path, ["al", "bo"]).tolist() == [2, 1]
    assert read_labels(path, ["x", "y"]).tolist() == [1, 2]


def test_labels_and_ids_may_be_words(file):
    for header in ("", "label\n", "Our films\n\nlabel\n"):
        assert read_labels(file(header + "Sci Fi\nFilm Noir\n")).tolist() == ["Sci Fi", "Film Noir"]
    for text in ("07\nThe Heat\n", "item\n07\nThe Heat\n", "title,movieId\nA,07\nB,The Heat\n"):
        assert read_ids(file(text)) == ["07", "The Heat"]
    for text in ("# On sale\nitem\nTime\nBig Fish\n300\n", "Time,\nBig Fish,\n300,\n"):
        assert read_ids(file(text)) == ["Time", "Big Fish", "300"]


def test_the_number_of_rows_tells_a_header_from_a_label(file):
    path = file("species\ncat\ndog\ncat\n")
    assert read_labels(path, n_rows=3).tolist() == ["cat", "dog", "cat"]
    assert len(read_labels(path, n_rows=4)) == len(read_labels(path, n_rows=2)) == 4


def test_a_blank_among_numbers_is_no_class(file):
    with pytest.raises(ReccoError, match="blank ones"):
        read_labels(file("1\nNA\n2\n"))
    assert read_labels(file("NA\nEU\nNA\n")).tolist() == ["NA", "EU", "NA"]


@pytest.mark.parametrize(
    ("text", "completed"),
    [
        ("user,=x,y\n007,1.50,\n=1+1,99,-2\n", "user,'=x,y\n007,1.50,0.25\n'=1+1,0.25,-2\n"),
        ("x;y;name\n1,5;;al\n2;3;bo\n", "x;y;name\n1,5;0,25;al\n2;3;bo\n"),
        ("1,NA\n1e3,2\n", "1,0.25\n1e3,2\n"),
    ],
)
def test_a_completed_table_keeps_what_was_typed(file, tmp_path, text, completed):
    matrix = read_matrix(file(text), missing=99)
    filled = np.nan_to_num(matrix.values, nan=0.25)
    write_completed(matrix, filled, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == completed
    for name in ("out.npy", "out.parquet"):
        write_completed(matrix, filled, tmp_path / name)
        assert_array_equal(read_matrix(tmp_path / name).values, filled)


def test_published_images_equal_their_matlab_copy(data):
    folder = data / "published" / "fashion-mnist"
    copy = read_matrix(data / "matrices" / "fashion-mnist.mat")
    assert_array_equal(read_matrix(folder / "t10k-images-idx3-ubyte.gz").values, copy.values)
    assert_array_equal(read_labels(folder / "t10k-labels-idx1-ubyte.gz"), copy.labels)


def test_a_matlab_file_that_would_crash_scipy_is_refused(file):
    doubles, unknown = (struct.pack("=2i", code, CELLS.nbytes) for code in (9, 19))
    with pytest.raises(ReccoError, match="damaged"):
        read_matrix(file(FORMATS["MATLAB"].replace(doubles, unknown)))


def test_words_that_repeat_do_not_name_the_rows(file):
    assert read_matrix(file("x,y,species\n5,1,cat\n2,3,dog\n4,0,cat\n")).row_names is None


def test_a_log_without_a_header_is_no_matrix_unless_the_caller_insists(file):
    path = file("".join(f"{n // 9}\t{n}\t{n % 5}\t{881250949 + n}\n" for n in range(300)))
    with pytest.raises(ReccoError, match=r"is a log.*--no-row-names"):
        read_matrix(path)
    assert read_matrix(path, row_names=False).values.shape == (300, 4)
