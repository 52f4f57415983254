import json
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

TABLE = """\
shop,tea,=beer(),jam,crisps
north,9,1,8,0
south,0,7,1,9
east,8,0,9,1
west,1,9,0,8
"""
VALUES = pd.read_csv(StringIO(TABLE), index_col=0).to_numpy(float)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "sales.csv").write_text(TABLE)
    return tmp_path / "sales.csv"


def test_cluster_names_the_rows_and_columns_that_go_together(run, table):
    found = pd.read_csv(StringIO(run("cluster", table, "--rows", 2).out))
    assert list(found.columns) == ["method", "axis", "id", "cluster"]
    assert sorted(map(sorted, found.groupby(["axis", "cluster"])["id"].agg(list))) == [
        ["'=beer()", "crisps"],
        ["east", "north"],
        ["jam", "tea"],
        ["south", "west"],
    ]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("m.npy", np.save),
        ("m.npz", lambda path, values: sparse.save_npz(path, sparse.csr_array(values))),
        ("m.mtx", lambda path, values: io.mmwrite(path, sparse.coo_array(values))),
        ("m.mat", lambda path, values: io.savemat(path, {"fea": values})),
    ],
)
def test_cluster_scores_several_methods_against_labels(run, tmp_path, name, write):
    write(tmp_path / name, VALUES)
    (tmp_path / "classes.txt").write_text("a\nb\na\na\n")
    options = "-m", "itcc", "-m", "kmeans", "--runs", 2, "--labels", tmp_path / "classes.txt"
    scores = json.loads(run("cluster", tmp_path / name, *options, "--json").out)
    assert [(row["method"], row["acc"], row["acc_sd"], row["purity"]) for row in scores] == [
        ("itcc", 0.75, 0, 0.75),
        ("kmeans", 0.75, 0, 0.75),
    ]


def test_cluster_takes_labels_from_a_mat_file_and_writes_its_outputs(run, tmp_path):
    io.savemat(tmp_path / "m.mat", {"fea": VALUES, "gnd": [[1], [2], [1], [2]]})
    plot, output = tmp_path / "blocks.png", tmp_path / "clusters.csv"
    result = run("cluster", tmp_path / "m.mat", "--plot", plot, "-o", output)
    assert result.out.splitlines()[2].split()[:5] == ["bregman", *["1.000"] * 4]
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert list(pd.read_csv(output)["id"]) == [1, 2, 3, 4] * 2


@pytest.mark.parametrize(
    ("options", "accuracy", "said"),
    [
        ((), 1, "are standardised"),
        (("--as-given",), 0.5, ""),
        (("-m", "kmeans"), 1, "are standardised"),
        (("-m", "kmeans", "--as-given"), 0.5, ""),
        (("-m", "kmeans", "--standardise"), 1, ""),
    ],
)
def test_cluster_keeps_one_wide_column_from_deciding(run, tmp_path, options, accuracy, said):
    kinds, noise = np.arange(40) % 2, np.arange(40) // 20
    np.save(tmp_path / "m.npy", 1 + np.column_stack([kinds, 2 * kinds, 3 * kinds, 1000 * noise]))
    np.savetxt(tmp_path / "kinds.txt", kinds, fmt="%d")
    labels = "--labels", tmp_path / "kinds.txt"
    result = run("cluster", tmp_path / "m.npy", *labels, "--json", *options)
    assert json.loads(result.out)[0]["acc"] == accuracy
    assert said in result.err if said else "units" not in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "--rows"),
        (("--rows", 5), "Ask for fewer"),
        (("--rows", 2, "--runs", 3), "--labels"),
        (("--rows", 2, "-m", "itc"), "Did you mean itcc"),
        (("--rows", 2, "-m", "bregman:scheme=9"), "scheme must be"),
        (("--rows", 2, "--plot", "blocks.doc"), ".png"),
    ],
)
def test_cluster_explains_mistakes(run, table, options, message):
    result = run("cluster", table, *options)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_complete_fills_the_blanks_and_keeps_the_rest_as_typed(run, tmp_path):
    lines = [f"0{n},{1 + n % 2}.50,{1000 + n % 2 * 4000}" for n in range(30)]
    (tmp_path / "in.csv").write_text("\n".join(["id,metres,grams", *lines, "x,2.50,", "y,NA,1000"]))
    result = run("complete", tmp_path / "in.csv", "-o", tmp_path / "out.csv")
    header, *kept, heavy, short = (tmp_path / "out.csv").read_text().splitlines()
    assert (header, kept) == ("id,metres,grams", lines)
    assert float(heavy.removeprefix("x,2.50,")) == pytest.approx(5000, rel=0.05)
    assert float(short.removeprefix("y,").removesuffix(",1000")) == pytest.approx(1.5, rel=0.05)
    assert "Filled 2 of 64" in result.err


def test_complete_says_when_nothing_is_blank_and_takes_a_marker(run, table):
    assert "--missing" in run("complete", table).err
    assert "Filled 4 of 16" in run("complete", table, "--missing", 0).err


@pytest.mark.parametrize("command", [["complete"], ["cluster", "--rows", 2]])
def test_the_input_is_never_overwritten(run, table, command):
    assert run(*command, table, "-o", table).status == 2
    assert table.read_text() == TABLE


def test_complete_names_a_column_that_it_cannot_fill(run, tmp_path):
    (tmp_path / "in.csv").write_text("a,b,c\n1.5,,3\n4.5,,6\n")
    assert "Column 'b'" in run("complete", tmp_path / "in.csv").err
