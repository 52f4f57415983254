"""The networks of the DeepCC rating predictor: an encoder a side, and a table of blocks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from recco.bregman.offsets import fit_offsets
from recco.compute.exposure import Exposure
from recco.compute.triples import Triples
from recco.deep.rating.cells import Cells, Sparse
from recco.deep.rating.model import CODE_SCALE, DAMPING, Dense, Encoder, LatentSide, Profiles
from recco.deep.runtime import Runtime, to_numpy

HIDDEN_SIZE = 96
EXPOSURE_RANK = 32
EXPOSURE_SPREAD = 0.35
"""The root mean square of the exposure features."""
BIAS_SWEEPS = 2
CODE_START = 0.3
"""Codes start this much smaller than usual, so that training starts near the bias model."""


@dataclass(frozen=True)
class Shape:
    n_user_clusters: int
    n_item_clusters: int
    code_size: int


@dataclass(frozen=True)
class Encoded:
    """What an encoder makes of each row. Counts, biases and offsets are columns."""

    counts: Tensor
    hidden: Tensor
    biases: Tensor
    offsets: Tensor
    codes: Tensor
    log_memberships: Tensor

    @property
    def memberships(self) -> Tensor:
        return self.log_memberships.exp()


class EncoderNetwork(nn.Module):
    """Reads each row's cells, with weights w and residuals r under the bias model:

        hidden = tanh(sum_j w[j] (r[j] E[j] + M[j]) / sqrt(n + 5) + A [exposure, bias, log n])

    where n = sum_j w[j]. The code z and the offset are linear in `hidden`, and the inference
    network gives H = softmax(B z). No weight belongs to a row, so a new row needs no training.
    """

    def __init__(
        self,
        cells: Triples,
        exposure: Exposure,
        shrinkage: float,
        n_clusters: int,
        code_size: int,
        runtime: Runtime,
    ) -> None:
        super().__init__()
        counts = np.bincount(cells.rows, cells.measure, cells.n_rows)
        self.shrinkage = shrinkage
        # Far below the counts that training sees, the network would be extrapolating.
        self.low_count, self.usual_count = np.quantile(counts, [0.1, 0.5]).tolist()
        basis = exposure.basis[:, 1:]  # the first component is the count again
        features = exposure.project(cells)[:, 1:] / (counts[:, None] + DAMPING)
        spread = np.linalg.norm(features) / np.sqrt(features.size or 1)
        self.exposure_basis = runtime.tensor(
            np.pad(basis, [(0, 0), (0, EXPOSURE_RANK - basis.shape[1])])
            * (EXPOSURE_SPREAD / (spread or 1))
        )
        self.rating_embeddings = nn.Parameter(0.01 * runtime.normal(cells.n_columns, HIDDEN_SIZE))
        self.mask_embeddings = nn.Parameter(torch.zeros_like(self.rating_embeddings))
        self.from_features = runtime.linear(EXPOSURE_RANK + 2, HIDDEN_SIZE)
        self.to_offset = runtime.linear(HIDDEN_SIZE, 1)
        self.to_code = runtime.linear(HIDDEN_SIZE, code_size)
        self.inference = runtime.linear(code_size, n_clusters)
        with torch.no_grad():
            self.to_offset.weight.zero_()
            self.to_code.weight.mul_(CODE_START)

    def shrunken_means(self, totals: Tensor, counts: Tensor) -> Tensor:
        return totals / (counts + self.shrinkage)

    def forward(self, residuals: Sparse, mask: Sparse, counts: Tensor, biases: Tensor) -> Encoded:
        exposure = mask @ self.exposure_basis / (counts + DAMPING)
        log_counts = ((counts.clamp(min=self.low_count) + 1) / (self.usual_count + 1)).log()
        features = self.from_features(torch.cat([exposure, biases, log_counts], dim=1))
        sums = residuals @ self.rating_embeddings + mask @ self.mask_embeddings
        hidden = features.addcmul(sums, (counts + DAMPING).rsqrt()).tanh()
        codes = self.to_code(hidden)
        log_memberships = self.inference(codes).log_softmax(dim=1)
        return Encoded(
            counts, hidden, biases, biases + self.to_offset(hidden), codes, log_memberships
        )

    def exported(self, rows: Encoded) -> LatentSide:
        known = rows.biases[:, 0], rows.offsets[:, 0], rows.codes, rows.memberships
        encoder = Encoder(
            shrinkage=self.shrinkage,
            low_count=self.low_count,
            usual_count=self.usual_count,
            rating_embeddings=to_numpy(self.rating_embeddings),
            mask_embeddings=to_numpy(self.mask_embeddings),
            exposure_basis=to_numpy(self.exposure_basis),
            from_features=_exported(self.from_features),
            to_offset=_exported(self.to_offset),
            to_code=_exported(self.to_code),
            inference=_exported(self.inference),
            average_hidden=to_numpy(rows.counts[:, 0] @ rows.hidden / rows.counts.sum()),
        )
        return LatentSide(encoder, Profiles(*map(to_numpy, known)))


class RatingNetwork(nn.Module):
    def __init__(self, cells: Triples, shape: Shape, runtime: Runtime) -> None:
        """Size the networks for these standardised `cells`."""
        super().__init__()
        offsets = fit_offsets(cells)
        to_items, to_users = Exposure.fit_both(cells, EXPOSURE_RANK + 1, n_iter=3)
        self.users = EncoderNetwork(
            cells, to_items, offsets.row_shrinkage, shape.n_user_clusters, shape.code_size, runtime
        )
        self.items = EncoderNetwork(
            cells.transposed,
            to_users,
            offsets.column_shrinkage,
            shape.n_item_clusters,
            shape.code_size,
            runtime,
        )
        self.blocks = nn.Parameter(
            0.1 * runtime.normal(shape.n_user_clusters, shape.n_item_clusters)
        )

    def forward(self, cells: Cells, values: Tensor, weights: Tensor) -> tuple[Encoded, Encoded]:
        """Encode the users and the items. A cell of weight 0 has no effect at all.

        The bias model is fitted anew from zero, so that it knows nothing of the hidden cells.
        """
        mask, weighted = cells.holding(weights), cells.holding(weights * values)
        user_counts, user_totals = mask.sums(), weighted.sums()
        item_counts, item_totals = mask.T.sums(), weighted.T.sums()
        user_biases = torch.zeros_like(user_counts)
        for _ in range(BIAS_SWEEPS):
            item_biases = self.items.shrunken_means(item_totals - mask.T @ user_biases, item_counts)
            user_biases = self.users.shrunken_means(user_totals - mask @ item_biases, user_counts)
        residuals = cells.holding(weights * (values - cells.sample_sum(user_biases, item_biases)))
        return (
            self.users(residuals, mask, user_counts, user_biases),
            self.items(residuals.T, mask.T, item_counts, item_biases),
        )

    def predict(self, users: Encoded, items: Encoded, cells: Cells) -> Tensor:
        """The formula of `rating_model` at `cells`, as one product."""
        user_ones, item_ones = torch.ones_like(users.offsets), torch.ones_like(items.offsets)
        left = users.offsets, user_ones, users.memberships @ self.blocks, CODE_SCALE * users.codes
        right = item_ones, items.offsets, items.memberships, items.codes
        return cells.sample_product(torch.cat(left, dim=1), torch.cat(right, dim=1))


def _exported(layer: nn.Linear) -> Dense:
    return Dense(to_numpy(layer.weight.T.contiguous()), to_numpy(layer.bias))
