"""A column gets a role only on good evidence, and ratings may be written in words."""

import numpy as np
import pandas as pd
import pytest

from recco import BiasPredictor, Ratings, ReccoError, ReccoWarning, read_ratings
from recco.io.logs import read_pairs
from recco.ratings.queries import refuse_header

USERS, ITEMS = np.divmod(np.arange(60), 6)
STARS = np.random.default_rng(0).integers(1, 6, 60)
PAIRS = pd.DataFrame({"user": [f"u{n}" for n in USERS], "item": [f"p{n}" for n in ITEMS]})


def log(header=True, **columns):
    return PAIRS.assign(**columns).to_csv(index=False, header=header)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (log(invoice_no=np.arange(60) + 4100), "no rating column among .*'invoice_no'"),
        (log(price=STARS), "no rating column"),
        (log(shelf_id=STARS), "no rating column"),
        (log(ref=np.arange(60) + 4100), "'ref' is on no usual scale"),
        (log(False, ref=np.arange(60) + 1), "column 3 is on no usual scale"),
        (log(betrag=STARS * 7.99), "'betrag' is on no usual scale"),
        (log(aisle=ITEMS + 1), "'aisle' never varies within an item"),
        (log(views=ITEMS * 300), "'views' never varies within an item"),
        (log(False, tier=USERS % 3), "column 3 never varies within a user"),
        (log(score=ITEMS / 2, your_score=STARS), "'score', 'your_score' could hold the rating"),
        (log(rating=ITEMS / 2, vote=STARS), "'rating', 'vote', the first never"),
        (log(plays=STARS, finished=STARS > 2), "'plays', 'finished' could hold the rating"),
        (log(order_total=STARS * 1.99), "no rating column"),
        (log(weekday=STARS), "no rating column"),
        (log(verified_purchase=(STARS > 2) * 1), "no rating column"),
        (log(plays=STARS, liked=STARS > 2), "'plays', 'liked' could hold the rating"),
        (log(avg_rating=ITEMS / 2), "no rating column"),
    ],
    ids=range(17),
)
def test_a_column_that_is_no_rating_is_refused_until_it_is_named(file, text, message):
    with pytest.raises(ReccoError, match=f"{message}.*--rating-column"):
        read_ratings(file(text))
    assert len(read_ratings(file(text), rating_column=3)) == 60


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        ({"price": ITEMS * 7.99, "note": STARS}, STARS),
        ({"aisle": ITEMS, "note": STARS}, STARS),
        ({"plays": STARS**4}, STARS**4),
        ({"rating": ITEMS * 7.99}, ITEMS * 7.99),
        ({"rating": STARS, "user_rating": USERS / 2, "avg_rating": ITEMS / 2}, STARS),
        ({"helpful": STARS, "voted_up": STARS > 2}, STARS > 2),
        ({"percent": STARS * 20}, STARS * 20),
        ({"plays": STARS, "verified": STARS > 2}, STARS),
        ({"mean_rating": STARS - 0.25}, STARS - 0.25),
        ({"item": range(60), "rating": STARS, "item_rating": ITEMS / 2}, STARS),
        ({"grade": STARS * 17.25}, STARS * 17.25),
        ({"slider": STARS * 17.5 + 0.1}, STARS * 17.5 + 0.1),
        ({"times_played": STARS * 300}, STARS * 300),
    ],
)
def test_ordinary_logs_need_no_option(file, columns, values):
    for ratings in (
        read_ratings(file(log(**columns))),
        Ratings.from_frame(PAIRS.assign(**columns)),
    ):
        np.testing.assert_allclose(ratings.values, values)


def test_counts_need_no_header(file):
    plays = np.random.default_rng(0).zipf(1.5, 60)
    assert plays.max() > 100
    assert read_ratings(file(log(False, plays=plays))).values.tolist() == plays.tolist()


def test_a_few_row_numbers_are_no_ratings(file):
    with pytest.raises(ReccoError, match="column 3 is on no usual scale"):
        read_ratings(file(PAIRS[:8].assign(n=range(1, 9)).to_csv(index=False, header=False)))


def test_a_survey_may_ask_each_respondent_once(file):
    text = "respondent,product,rating\n" + "".join(f"r{n},p{n % 2},4\n" for n in range(9))
    assert read_ratings(file(text)).shape == (9, 2)


def test_a_price_of_99_is_no_code():
    prices = np.array([5, 10, 10, 15, 20, 99])[ITEMS]
    frame = PAIRS.assign(price=prices)
    assert Ratings.from_frame(frame, rating_column="price").values.tolist() == prices.tolist()


def test_rows_in_memory_are_in_the_order_that_the_caller_chose():
    rows = np.column_stack([USERS, ITEMS, ITEMS * 300])
    assert Ratings.from_frame(rows).values.max() == 1500


def test_a_body_weight_does_not_weigh_ratings(file):
    path = file(log(rating=STARS, weight=120 + USERS))
    with pytest.raises(ReccoError, match=r"'weight' never varies within a user.*--weight-column"):
        read_ratings(path)
    assert read_ratings(path, weight_column="weight").weights.max() == 129
    assert read_ratings(file(log(rating=STARS, weight=1 + USERS / 10))).weights.max() == 1.9
    with pytest.raises(ReccoError, match=r"'120lbs'.*--weight-column none"):
        read_ratings(file(log(rating=STARS, weight="120lbs")))


@pytest.mark.parametrize("header", ["Const,Your Rating,Title", "Book Id,My Rating,Title"])
def test_one_persons_export_is_not_a_user_a_row(file, header):
    path = file(f"{header}\nt1,8,Heat\nt2,6,Up\nt3,9,Ran\n")
    with pytest.raises(ReccoError, match="no user column"):
        read_ratings(path)
    assert list(read_ratings(path, lone_user="me").item_ids) == ["t1", "t2", "t3"]
    with pytest.raises(ReccoError, match=r"'Link' differs in every row.*--history"):
        read_ratings(file("Link,Title,Rating\n" + "".join(f"t{n},F{n},{n}\n" for n in range(9))))


@pytest.mark.parametrize("null", ["NULL", "\\N", "nan", "undefined"])
def test_an_exports_blank_is_not_one_busy_user(file, null):
    users = PAIRS["user"].where(USERS > 1, null)
    with pytest.raises(ReccoError, match=r"line 2: the user id .* \(12 of 60 ratings\)"):
        read_ratings(file(log(rating=STARS, user=users)))
    with pytest.raises(ReccoError, match="line 9: the item id"):
        read_ratings(file(log(rating=STARS, item=[*range(7), null, *range(52)])))


def test_somebody_may_be_called_na(file):
    assert "NA" in set(read_ratings(file(log(rating=STARS).replace("u0", "NA"))).user_ids)
    busiest = PAIRS["user"].where(USERS > 1, "Nan")
    assert read_ratings(file(log(rating=STARS, user=busiest, item=range(60)))).n_users == 9


def planted(levels, n=6000):
    rng = np.random.default_rng(1)
    users, items = np.divmod(rng.choice(200 * 100, n, replace=False), 100)
    liking = rng.normal(size=200)[users] + rng.normal(size=100)[items] + rng.normal(size=n)
    ranks = liking.argsort().argsort() / n
    return users, items, np.searchsorted(np.cumsum(levels) / sum(levels), ranks, "right") * 1.0


@pytest.mark.parametrize("share", [0.15, 0.6])
def test_zeros_that_fall_anywhere_are_not_the_lowest_rating(share):
    users, items, values = planted([0, 3, 8, 25, 35, 29])
    values[np.random.default_rng(2).random(len(values)) < share] = 0
    with pytest.raises(ReccoError, match=r"0 does not behave .*--missing 0.*--scale 0\.\.5"):
        Ratings.from_arrays(users, items, values)
    assert Ratings.from_arrays(users, items, values, missing=0).scale.low == 1
    assert Ratings.from_arrays(users, items, values, scale="0..5").scale.low == 0


@pytest.mark.parametrize(
    "levels", [[13, 5, 12, 25, 28, 17], [40, 4, 6, 10, 15, 25], [60, 20, 10, 5, 3, 2], [70, 30]]
)
def test_zeros_that_are_low_ratings_load(levels):
    assert Ratings.from_arrays(*planted(levels)).scale.low == 0


@pytest.mark.parametrize("shares", [[1] * 6, [1] * 11, [22, 18, 20, 20, 20]])
def test_zeros_among_even_levels_load_though_nothing_shows_them_to_be_low(shares):
    users, items, _ = planted([1], n=600)
    for seed in range(20):
        values = np.random.default_rng(seed).choice(len(shares), 600, p=shares / np.sum(shares))
        assert Ratings.from_arrays(users, items, values).scale.low == 0


def test_a_count_may_often_be_zero():
    counts = np.where(USERS % 2 == ITEMS % 2, 0, STARS + 1)
    assert Ratings.from_frame(PAIRS.assign(purchases=counts)).scale.low == 0


@pytest.mark.parametrize("other", [["M", "F"], ["Yes", "No"]])
def test_a_surveys_other_answers_are_set_aside(file, other):
    table = pd.DataFrame(STARS.reshape(12, 5), columns=list("abcde")).assign(other=other * 6)
    ratings = read_ratings(file(table.to_csv()), wide=True)
    assert ratings.values.tolist() == STARS.tolist()
    assert ratings.intake.source["files"][0]["ignored"] == ["other"]


def test_a_wide_column_on_another_scale_is_refused(file):
    table = pd.DataFrame(STARS.reshape(12, 5), columns=list("abcde")).assign(born=1990)
    with pytest.raises(ReccoError, match=r"'born' reaches 1990.*--scale"):
        read_ratings(file(table.to_csv()), wide=True)
    with pytest.raises(ReccoError, match="'born' reaches 1990"):
        Ratings.from_matrix(table)
    assert len(read_ratings(file(table.to_csv()), wide=True, scale="1..1990")) == 72
    with pytest.raises(ReccoError, match="'born' reaches 19"):
        Ratings.from_matrix((2 * table).assign(born=19))


def test_a_wide_table_may_mostly_say_no(file):
    table = pd.DataFrame(np.where(STARS.reshape(12, 5) > 4, "Yes", "No"), columns=list("abcde"))
    assert read_ratings(file(table.to_csv()), wide=True).values.tolist() == (STARS > 4).tolist()


def test_two_dates_are_left_out_and_refused_where_they_decide(file):
    text = "user,item,rating,added_at,edited_at\na,x,1,2024-01-05,2024-03-05\n"
    with pytest.warns(ReccoWarning, match=r"'added_at', 'edited_at'.*--time-column"):
        assert read_ratings(file(text)).times is None
    path = file(text + "a,x,5,2024-02-05,2024-02-06\n")
    with pytest.raises(ReccoError, match=r"'added_at', 'edited_at'.*--time-column"):
        read_ratings(path)
    with pytest.warns(ReccoWarning, match="duplicate"):
        assert read_ratings(path, time_column="edited_at").values.tolist() == [1]


def test_the_update_is_the_time_unless_the_creation_would_keep_another_rating(file):
    text = "user,item,rating,created_at,updated_at\na,x,1,2024-01-05,2024-03-05\n"
    with pytest.warns(ReccoWarning, match="^Dropped 1 duplicate"):
        ratings = read_ratings(file(text + "a,x,5,2024-01-01,2024-02-06\n"))
    assert (ratings.values[0], ratings.times[0]) == (1, np.datetime64("2024-03-05"))
    path = file(text + "a,x,5,2024-02-05,2024-02-06\n")
    for read in (read_ratings, lambda path: Ratings.from_frame(pd.read_csv(path))):
        with pytest.raises(ReccoError, match=r"'created_at', 'updated_at'.*--time-column"):
            read(path)
    with pytest.warns(ReccoWarning, match="duplicate"):
        assert read_ratings(path, time_column="created_at").values.tolist() == [5]


AGREEMENT = [
    "Strongly disagree",
    "Disagree",
    "Neither agree nor disagree",
    "agree",
    "STRONGLY AGREE",
]


@pytest.mark.parametrize(
    ("words", "values"),
    [
        (["True", "false", "TRUE"], [1, 0, 1]),
        (["yes", "No", "Y"], [1, 0, 1]),
        (["up", "Thumbs down", "👍"], [1, 0, 1]),
        (["thumbsUp", "thumbs-down", "THUMBS_UP"], [1, 0, 1]),
        (["like", "dislike", "like"], [1, 0, 1]),
        (["4.0 out of 5 stars", "1 star", "Rated 3 of 5", "2"], [4, 1, 3, 2]),
        (["7/10", "10 / 10", "6.5/10"], [7, 10, 6.5]),
        (["★★★☆☆", "★★½", "★"], [3, 2.5, 1]),
        (AGREEMENT, [1, 2, 3, 4, 5]),
        (["Somewhat agree", "Neutral", "Somewhat disagree"], [4, 3, 2]),
    ],
)
def test_ratings_in_words(file, words, values):
    rows = "".join(f"{user},x,{word}\n" for user, word in zip("abcde", words, strict=False))
    for header in ("user,item,rating\n", "Wer,Was,Urteil\n", "who,what,liked\n", ""):
        assert read_ratings(file(header + rows)).values.tolist() == values
    wide = "name,Up,Heat\n" + "".join(f"u{n},{word},\n" for n, word in enumerate(words))
    assert read_ratings(file(wide), wide=True).values.tolist() == values
    assert Ratings.from_matrix(pd.DataFrame({"Up": words})).values.tolist() == values


@pytest.mark.parametrize(
    "words",
    [["3/5", "7/10"], ["4", "yes"], ["yes", "agree"], ["agree", "somewhat agree"], ["3/5", "7/5"]],
)
def test_two_scales_in_one_column_are_refused(file, words):
    parts = [file(f"user,item,rating\nu{n},x,{word}\n", f"{n}.csv") for n, word in enumerate(words)]
    with pytest.raises(ReccoError, match=f"1.csv, line 2, column 'rating': '{words[1]}'"):
        read_ratings(parts)


def test_one_warning_tells_of_all_that_was_dropped(file):
    path = file("user,item,rating,time\na,x,1,soon\nb,x,,1\na,x,1,2\nc,x,NA,3\n")
    with pytest.warns(ReccoWarning) as caught:
        read_ratings(path)
    (message,) = (str(warning.message).replace(f"{path}, ", "") for warning in caught)
    assert "2 blank ratings (first: line 3)" in message
    assert "1 duplicate of a pair (first: line 2)" in message
    assert "'soon' (line 2)" in message
    with pytest.warns(ReccoWarning, match=r"1 blank rating \(first: Row 1\)"):
        Ratings.from_arrays([1, 2], [1, 1], [3, None])


@pytest.mark.filterwarnings("error")
def test_what_was_asked_for_raises_no_warning(file):
    path = file("user,item,rating\na,x,1\na,x,3\nb,x,99\n")
    assert read_ratings(path, missing=99, duplicates="mean").values.tolist() == [2]
    assert len(read_ratings(file("user,x,y\na,1,\nb,,2\n"), wide=True)) == 2


def test_a_header_in_unknown_words_is_not_a_pair(file):
    model = BiasPredictor().fit([("ann", "Heat", 4), ("bo", "Up", 2)])
    ids, path = (model.user_ids_, model.item_ids_), file("Wie,Wat\nann,Heat\nbo,Heat\n")
    with pytest.raises(ReccoError, match=r"'Wie,Wat'.*--header or --no-header"):
        refuse_header(read_pairs(path), *ids)
    for header, n_pairs in ((True, 2), (False, 3)):
        refuse_header(pairs := read_pairs(path, header=header), *ids)
        assert len(pairs) == n_pairs
    refuse_header(read_pairs(file("newcomer,Heat\nbo,Heat\n")), *ids)
