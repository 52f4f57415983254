"""The three views of the heat map, as the page and the matplotlib figure both draw them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Bools, Floats
from recco.report import colours
from recco.report.numbers import MISSING, Digits, percent
from recco.segmentation.analysis import Analysis
from recco.segmentation.estimates import Estimate

NARROWEST_PALETTE = 0.5
"""In standard deviations of the ratings. A narrower one would give noise strong colours."""


@dataclass(frozen=True, eq=False)
class View:
    """One figure for each block, with its colours and the way to write it."""

    name: str
    estimate: Estimate
    coloured: Bools
    """The cells whose evidence earns a colour."""
    palette: colours.Palette
    write: Callable[[float], str]

    @property
    def shown(self) -> Floats:
        return np.where(self.coloured, self.estimate.value, np.nan)

    def margin(self, block: tuple[int, int]) -> str:
        """The longer arm of the interval, such as ±0.04."""
        value, low, high = self.estimate.value, self.estimate.low, self.estimate.high
        text = self.write(max(high[block] - value[block], value[block] - low[block]))
        return text if text == MISSING else f"±{text.lstrip('+')}"

    def interval(self, block: tuple[int, int]) -> str:
        low, high = self.estimate.low[block], self.estimate.high[block]
        return "no interval" if np.isnan(low) else f"{self.write(low)} to {self.write(high)}"


def heat_map_views(result: Analysis) -> dict[str, View]:
    mean, share, digits = result.mean, result.share_rated, Digits.of(result)
    means = colours.spanning(
        colours.RATING, mean.value[~mean.thin], NARROWEST_PALETTE * result.deviation
    )
    shares = colours.Palette(colours.FREQUENCY, 0, float(np.nanmax(share.value, initial=0)))
    return {
        "lift": lift_view(result, result.lift, result.clear),
        "mean": View("Mean rating", mean, ~mean.thin, means, digits.plain),
        "share_rated": View("How often rated", share, ~share.thin, shares, percent),
    }


def lift_view(result: Analysis, lift: Estimate, clear: Bools) -> View:
    """Every map of lift has the main map's palette, so that their colours can be compared."""
    # One small cluster's extreme lifts would wash out all the others.
    strong = np.quantile(np.append(abs(result.lift.value[result.clear]), 0), [0.95])
    palette = colours.spanning(colours.DIVERGING, strong, NARROWEST_PALETTE * result.deviation, 0)
    return View("Lift", lift, clear, palette, Digits.of(result).signed)
