"""What each part of the layered model adds, and how well its chances are calibrated.

python -m evaluation.layered DATA
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import recco
from benchmarks.timing import split
from evaluation.matrix_runs import RESULTS, markdown
from evaluation.ratings import SETS
from recco.datasets import simulate
from recco.evaluation.calibration import calibration_table
from recco.io.output import text_output
from recco.layered.settings import ChainSettings
from recco.ratings.splits import k_folds

ABLATED_SETS = ("ml-100k", "ml-1m")
EFFORT = 0.5
NO_SPREAD = 1e-4
ABLATIONS: dict[str, dict[str, Any]] = {
    "whole model": {},
    "no factors": {"factor_spread": NO_SPREAD},
    "no co-cluster terms": {"n_coclusterings": 0},
    "no neighbour correction": {"n_neighboured": 1},
    "no implicit features, counts aside": {"n_features": 1},
    "one set of thresholds for all": {"gap_spread": NO_SPREAD},
    "one noise level for all": {"noise_spread": NO_SPREAD},
}

PAGE = """\
# The layered model, part by part

Made by `python -m evaluation.layered DATA`, with seed 0.

## What each part adds

Test error with one part left out, at `effort={effort}`. The last row shows how far chance alone
moves the figures. The simulated log has 100,000 ratings and planted taste groups; a fifth is held
out.

{ablations}
## Calibration

With default settings. The model gives each test rating a probability of reaching each level, and
these are sorted into ten bins. A bin passes if the share that did reach the level is within 0.02
plus three standard errors of the mean probability. Coverage is the share of test ratings between
`low` and `high`. On whole stars it is well over 80%, as an interval must take in whole levels.

{calibration}"""


class Ablated(recco.LayeredPredictor):
    def __init__(self, part: str, effort: float = EFFORT, random_state: int = 0) -> None:
        super().__init__(effort, random_state)
        self.part = part

    def _settings(self, *given: Any) -> ChainSettings:
        return replace(super()._settings(*given), **ABLATIONS[self.part])


def ablations(data: Path) -> pd.DataFrame:
    models = {part: Ablated(part) for part in ABLATIONS}
    models["whole model, another seed"] = Ablated("whole model", random_state=1)
    table = pd.DataFrame({"model": list(models)})
    splits = {name: split(data, name) for name in ABLATED_SETS}
    splits["simulated"] = next(k_folds(simulate().ratings, 5, 0))
    for name, (train, test) in splits.items():
        scores = recco.evaluate(models, train, test=test)
        table[f"{name} RMSE"] = scores["rmse"].map("{:.4f}".format)
        table[f"{name} MAE on scale"] = scores["mae_on_scale"].map("{:.4f}".format)
    return table


def calibration(data: Path, name: str) -> dict[str, str]:
    train, test = split(data, name)
    model = recco.LayeredPredictor(random_state=0).fit(train)
    bins, frame = calibration_table(model, test), model.predict_frame(test)
    gaps = (bins["observed"] - bins["predicted"]).abs()
    covered = (frame["low"] <= test.values) & (test.values <= frame["high"])
    return {
        "set": name,
        "bins that pass": f"{(gaps <= 0.02 + 3 * bins['standard_error']).sum()} of {len(bins)}",
        "largest gap": f"{gaps.max():.3f}",
        "coverage": f"{covered.mean():.3f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    calibrated = markdown(pd.DataFrame([calibration(data, name) for name in SETS]))
    page = PAGE.format(effort=EFFORT, ablations=markdown(ablations(data)), calibration=calibrated)
    with text_output(RESULTS / "layered.md") as stream:
        stream.write(page)


if __name__ == "__main__":
    main()
