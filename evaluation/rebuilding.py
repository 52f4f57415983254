"""How much a model loses when its users are rebuilt from its shareable file and the log.

python -m evaluation.rebuilding DATA
"""

import argparse
import io
import warnings
from pathlib import Path

from sklearn.metrics import root_mean_squared_error

import recco
from benchmarks.timing import split
from recco.predictors.registry import make_predictor

RUNS = {
    "ml-1m": ("layered", "bregman", "bias"),
    "movietweetings": ("layered:effort=0.2", "bias"),
}


def whole_and_rebuilt(spec: str, train: recco.Ratings, test: recco.Ratings) -> list[float]:
    whole = make_predictor(spec).fit(train)
    whole.save(first := io.BytesIO(), private=io.BytesIO())
    rebuilt = recco.load(io.BytesIO(first.getvalue())).with_history(train)
    return [root_mean_squared_error(test.values, own.predict(test)) for own in (whole, rebuilt)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", metavar="MODEL", help="Run just this model.")
    options = parser.parse_args()
    warnings.simplefilter("ignore", recco.ReccoWarning)
    print("| Log | Model | Whole | Rebuilt |\n|---|---|---|---|")
    for name, specs in RUNS.items():
        train, test = split(options.data, name)
        for spec in (spec for spec in specs if options.only in (None, spec)):
            whole, rebuilt = whole_and_rebuilt(spec, train, test)
            print(f"| {name} | `{spec}` | {whole:.4f} | {rebuilt:.4f} |", flush=True)


if __name__ == "__main__":
    main()
