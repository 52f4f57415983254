"""The default fit on logs with times, in units of the time that Surprise's SVD takes on each."""

from functools import partial
from pathlib import Path

import recco
from benchmarks.timing import Measure, seconds

SETS = ("renttherunway", "bookcrossing", "ml-1m")
MOST_FITS = {False: 6, True: 10}
"""Without attributes, and with them."""


def run(data: Path) -> list[Measure]:
    import surprise

    measures = []
    for name in SETS:
        folder = data / "logs" / name
        log = recco.read_ratings(folder / "train.csv.gz")
        reader = surprise.Reader(rating_scale=(log.scale.low, log.scale.high))
        frame = log.to_frame()[["user", "item", "rating"]]
        trainset = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()
        yardstick = seconds(partial(surprise.SVD(random_state=0).fit, trainset), repeats=2)
        measures.append(Measure(f"{name}: `surprise.SVD` fit", yardstick, "s"))

        tables = {side: folder / f"{side}.csv.gz" for side in ("users", "items")}
        for has_attributes, most in MOST_FITS.items():
            given = log.with_attributes(**tables) if has_attributes else log
            recco.LayeredPredictor(0.02).fit(given.subset(given.users < 500))  # compiles
            elapsed = seconds(partial(recco.LayeredPredictor().fit, given), repeats=1)
            label = f"{name}: fit{' with attributes' * has_attributes}"
            measures.append(Measure(label, elapsed / yardstick, "x SVD", at_most=most))
    return measures
