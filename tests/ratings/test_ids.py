import pytest

from recco import ReccoError
from recco.ratings import Ids


def test_one_id_has_one_spelling():
    ids, positions = Ids.encode([12, "12 ", 12.0, "007", "7", "é", "e\u0301", "É", "", None])
    assert list(ids) == ["7", "12", "007", "É", "é"]
    assert positions.tolist() == [1, 1, 1, 2, 0, 4, 4, 3, -1, -1]


@pytest.mark.parametrize("respelt", [["1", "2"], ["001.0", "2.0"]])
def test_ids_that_pandas_respelt_are_refused(respelt):
    with pytest.raises(ReccoError, match=f"'{respelt[0]}' for '001'"):
        Ids(["001", "002", "x"]).locate(Ids(respelt), "user")


def test_one_lookalike_is_somebody_else():
    assert Ids(["007", "x"]).locate(Ids(["7", "x"]), "user").tolist() == [-1, 1]


def test_binary_ids_stay_apart():
    assert Ids.encode([b"\xfe", b"\xff", b"\xfe"])[1].tolist() == [0, 1, 0]
    alike = [b"\xff", b" \xff", b"\t\xff", b"a\0b", b"a\0c"]
    ids, _ = Ids.encode(alike)
    assert len(Ids.encode(ids.texts)[0]) == len(alike)


def test_integers_of_any_size_come_back_as_they_went_in():
    for values in ([3, -1], [2**64 - 1, 5], [2.0, 1.0]):
        ids, positions = Ids.encode(values)
        assert ids.labels[positions].tolist() == values
    assert Ids.encode([3, "4"])[0].labels.tolist() == ["3", "4"]
