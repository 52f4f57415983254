"""All the ratings as tensors, as one step of training reads them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from torch import Tensor

from recco.compute.triples import Triples
from recco.deep.rating.baseline import Baseline
from recco.deep.rating.sparse import Pattern
from recco.deep.runtime import Runtime


@dataclass(frozen=True)
class Batch:
    """Standardised ratings less their trend, and a column of prior biases for each side."""

    cells: Pattern
    values: Tensor
    weights: Tensor
    times: Tensor | None
    user_priors: Tensor
    item_priors: Tensor

    @classmethod
    def of(cls, cells: Triples, baseline: Baseline, runtime: Runtime) -> Batch:
        return cls(
            Pattern.of(cells, runtime.device),
            runtime.tensor(baseline.trend.removed_from(cells).values),
            runtime.tensor(cells.measure),
            None if cells.times is None else runtime.tensor(cells.times),
            runtime.tensor(baseline.users.means[:, None]),
            runtime.tensor(baseline.items.means[:, None]),
        )

    def select(self, keep: Tensor) -> Batch:
        cells, places = self.cells.select(keep)
        return replace(
            self,
            cells=cells,
            values=self.values.index_select(0, places),
            weights=self.weights.index_select(0, places),
            times=None if self.times is None else self.times.index_select(0, places),
        )
