"""A log that is dealt into shards holds what one machine would have read."""

import numpy as np
import pandas as pd
import pytest

import recco
from recco import ReccoError, ReccoWarning
from recco.ratings import Ids
from recco.ratings.roles import find_log
from recco.tables.ids import id_text

dd = pytest.importorskip("dask.dataframe")
on_dask = pytest.importorskip("recco.interop.dask")
deal = pytest.importorskip("recco.distributed.dealing").deal
frame_pieces = pytest.importorskip("recco.distributed.pieces").frame_pieces
shard = pytest.importorskip("recco.distributed.shard")
tasks = pytest.importorskip("recco.distributed.tasks")

pytestmark = pytest.mark.usefixtures("two_workers")
read = on_dask.ShardedLog.read


def parts(folder, *texts):
    for number, text in enumerate(texts):
        (folder / f"part-{number}.csv").write_text(text.replace(" ", "\n"))
    return folder / "part-*.csv"


def cells_of(log):
    return shard.Shard.stacked(tasks.fetch(log.shards)).cells


def assert_same_log(log, ratings):
    assert (list(log.user_ids), list(log.item_ids)) == (
        list(ratings.user_ids),
        list(ratings.item_ids),
    )
    cells = cells_of(log)
    for name in ("starts", "columns", "values", "weights", "times"):
        np.testing.assert_array_equal(getattr(cells, name), getattr(ratings.timed_triples, name))
    assert (log.scale, log.has_dates) == (ratings.scale, not ratings.intake.order_only)


def test_shards_are_even_in_ratings_and_lie_one_to_a_worker(two_workers):
    """The first partition is one busy user's, and the others are far smaller."""
    users = np.append(np.zeros(3000, int), np.arange(7000) // 7 + 1)
    frame = pd.DataFrame({"user": users, "item": np.arange(10_000) % 3000, "rating": users % 5})
    frame["rating"] += frame["item"] % 2
    divided = dd.from_pandas(frame, npartitions=1).repartition([0, *range(3000, 9999, 700), 9999])
    log = read(divided)
    assert [outline.n_ratings for outline in log.outlines] == pytest.approx([5000] * 2, rel=0.03)
    assert len({holder for (holder,) in two_workers.who_has(log.shards).values()}) == 2
    assert log.user_ids.integers


def test_ids_of_every_spelling_are_dealt_in_the_order_of_one_machine():
    names = ["10", "9", "007", "-3", "Z", " ann", "ann", "é", "e\u0301", "٣", "李", "a\0b", "2.5"]
    frame = pd.DataFrame({"user": names, "item": range(len(names))}).assign(rating=3)
    pieces = frame_pieces(
        dd.from_pandas(frame, npartitions=2), lambda found, _: find_log(found, {})
    )
    owners = {}
    for split in tasks.fetch(deal(pieces, 7)):
        for number, piece in split.items():
            for name in piece.batches[0][0].columns[0].to_pylist():
                owners.setdefault(id_text(name), set()).add(number)
    in_order = [owner for name in Ids.encode(names)[0] for owner in owners[name]]
    assert len(in_order) == len(names) - 2
    assert in_order == sorted(in_order)
    assert set(in_order) == set(range(7))


def test_rules_of_the_data_hold_across_partitions():
    rows = pd.DataFrame(
        [("7", "x", 5, 9), ("bo", "x", None, 1), ("al", "y", 2, 1), (" 7", "x", 1, 2)],
        columns=["user", "item", "rating", "time"],
    )
    with pytest.warns(ReccoWarning, match="1 blank rating.*1 duplicate"):
        log = read(dd.from_pandas(rows, npartitions=4))
    assert list(log.user_ids) == ["7", "al"]
    assert (cells_of(log).values.sum(), log.intake.n_duplicates) == (7, 1)

    rows.loc[2, "user"] = " "
    with pytest.raises(ReccoError, match=r"Partition 2, row 0.*blank"):
        read(dd.from_pandas(rows, npartitions=4))


def test_every_row_of_text_files_is_accounted_for(tmp_path):
    head = "user,item,rating "
    files = parts(tmp_path, head + "a,x,1 a,x,2 a,y,NA", head + "b,x,NA a,x,4 b,y,5")
    with pytest.warns(ReccoWarning, match=r"2 blank ratings \(first: .*part-0.csv, line 4"):
        log = read(files)
    assert (cells_of(log).values.sum(), log.intake.n_blank, log.intake.n_duplicates) == (9, 2, 2)


def test_a_mean_is_of_all_files_and_one_file_settles_the_dates_of_another(tmp_path):
    log = read(parts(tmp_path, "a,x,1 a,x,2", "a,x,6"), duplicates="mean")
    assert cells_of(log).values.sum() == 3
    with pytest.warns(ReccoWarning, match="1 duplicate"):
        log = read(parts(tmp_path, "a,x,1,13/01/2020", "a,x,5,01/02/2020"))
    assert cells_of(log).values.sum() == 5


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
@pytest.mark.parametrize(
    ("column", "first", "second"),
    [
        ("time", ["01/02/2020", "03/02/2020"], ["25/01/2020", "02/03/2020"]),  # b settles a's
        ("time", ["13/01/2020", "03/02/2020"], ["01/25/2020", "02/03/2020"]),  # no one order
        ("time", ["5", "6"], ["40000", "45000"]),  # a counter, which b alone would take for days
        ("time", ["40000", "40001"], ["1700000000", "1700000000000"]),  # days, s and ms
        ("time", ["", ""], ["2020-01-01", "2020-01-02"]),
        ("weight", ["1", "1"], ["2", "1"]),
    ],
)
def test_shards_read_times_and_weights_as_the_whole_log_has_them(tmp_path, column, first, second):
    texts = (
        f"user,item,rating,{column} {user},x,1,{cells[0]} {user},y,4,{cells[1]}"
        for user, cells in (("a", first), ("b", second))
    )
    log = read(files := parts(tmp_path, *texts))
    assert len(log.shards) == 2
    assert_same_log(log, recco.read_ratings(files))


def test_dates_that_no_shard_settles_are_left_out_of_all(tmp_path):
    files = parts(
        tmp_path, "a,x,1,01/02/2020 a,y,2,01/03/2020", "b,x,5,05/05/2020 b,y,1,06/06/2020"
    )
    with pytest.warns(ReccoWarning, match="Times are left out.*'01/02/2020'"):
        log = read(files)
    assert (log.now, cells_of(log).times) == (None, None)
    assert_same_log(read(files, dates="day-first"), recco.read_ratings(files, dates="day-first"))


def test_parquet_is_read_as_on_one_machine(service, tmp_path, monkeypatch):
    monkeypatch.setattr("recco.distributed.pieces.PIECE_ROWS", 500)
    indexed = service[0].head(2000)
    indexed.to_parquet(tmp_path / "one.parquet", row_group_size=300)
    indexed.to_parquet(tmp_path / "many", partition_cols=["rating"])
    for path in (tmp_path / "one.parquet", tmp_path / "many"):
        assert_same_log(read(path, item_column=2, user_column=1), recco.read_ratings(path))


def test_wide_tables_number_their_users_as_one_machine_does(tmp_path):
    files = parts(tmp_path, "x,y 1.5,2 3,4.5", "x,y 5,1.5 2,2.5")
    assert list(read(files, wide=True).user_ids) == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["item,user,rating x,a,1", "y,a,2 x,b,3"], {}, "has no header"),
        (["1,x,1 2,x,2", "1.0,y,3 2.0,y,4"], {}, "spelt in two ways"),
        (["aÃ©,x,1 aÃ©,y,2", "aé,x,3 aé,y,4"], {"encoding": "utf-8"}, "mixes two encodings"),
        (["a,x,1,01/03/2020", "a,x,5,02/01/2020"], {}, "which is later is unclear"),
        (["user,item,rating a,x,NA"], {}, "no ratings"),
        (["a,x,1"], {"seperator": ","}, "not 'seperator'"),
        (["a,x,1 b,x,2"], {"users": {"user": ["c"], "age": [9]}}, "only 0 of the log's 2 users"),
    ],
)
def test_what_no_single_file_shows_is_still_refused(tmp_path, texts, options, message):
    with pytest.raises(ReccoError, match=message):
        read(parts(tmp_path, *texts), **options)


def test_a_stray_date_is_judged_against_the_whole_log(service):
    frame = service[0].copy()
    frame.iloc[0, frame.columns.get_loc("time")] = pd.Timestamp("2204-01-01")
    with pytest.warns(ReccoWarning, match="Ignored 1 time"):
        log = read(dd.from_pandas(frame, npartitions=3, sort=False))
    assert log.now == pytest.approx(service[0]["time"].iloc[1:].max().timestamp() / 86_400)
    with pytest.raises(ReccoError, match="scale= comes too late"):
        read(log, scale="1..5")


def test_a_damaged_file_is_named(service, tmp_path):
    (tmp_path / "log.parquet").write_bytes(service[0].to_parquet()[:-20])
    with pytest.raises(ReccoError, match="damaged or cut short"):
        read(tmp_path / "log.parquet")


@pytest.mark.parametrize("form", ["file", "frame", "dask"])
def test_users_attributes_are_encoded_as_on_one_machine(service, tmp_path, form):
    frame, tables = service
    users = tables["users"].assign(age=lambda table: [*map(str, range(len(table) - 1)), "old"])
    users.to_csv(tmp_path / "users.csv", index=False)
    given = {"file": tmp_path / "users.csv", "frame": users, "dask": dd.from_pandas(users, 3)}
    with pytest.warns(ReccoWarning, match="'age' holds numbers, but 1 of its cells"):
        log = read(dd.from_pandas(frame, npartitions=2, sort=False), users=given[form])
    with pytest.warns(ReccoWarning):
        expected = recco.Ratings.from_frame(frame).with_attributes(users=users).user_covariates
    found = np.vstack([own.covariates.matrix.toarray() for own in tasks.fetch(log.shards)])
    np.testing.assert_array_equal(found, expected.matrix.toarray())
    assert log.joins["user"] == ("plan: category, age: number", len(users), len(users) - 1)
