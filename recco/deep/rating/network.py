"""The networks of the DeepCC rating predictor: an encoder a side, and a table of blocks."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from recco.compute.exposure import Exposure
from recco.compute.triples import Triples
from recco.deep.rating.baseline import Baseline, BothCovariates
from recco.deep.rating.batches import Batch
from recco.deep.rating.dynamics import MEMORIES, NEVER, RECENT_DAMPING
from recco.deep.rating.model import CODE_SCALE, DAMPING, Dense, Encoder, LatentSide, Profiles
from recco.deep.rating.priors import AttributeModel, Prior
from recco.deep.rating.sparse import Sparse
from recco.deep.runtime import Runtime, to_numpy

HIDDEN_SIZE = 96
"""Three times the usual code. A step's time and a model's size grow in proportion."""
FEEDBACK_RANK = 32
"""Singular vectors of the implicit feedback (who rated what) that an encoder reads."""
FEEDBACK_SPREAD = 0.35
"""Their root mean square: about that of the biases, which are read beside them."""
BIAS_SWEEPS = 2
"""Of the bias model, in each step. The networks' offsets make up for what it leaves."""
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
    residuals: Sparse
    latest: Tensor
    recent: Tensor
    """(rows, memories): the mean residual of the latest ratings."""

    @property
    def memberships(self) -> Tensor:
        return self.log_memberships.exp()


@dataclass(frozen=True)
class SideData:
    """What an encoder is sized for and scaled to."""

    cells: Triples
    feedback: Exposure
    shrinkage: float
    attributes: AttributeModel
    components: Tensor
    """(rows, components) of the attributes."""


class EncoderNetwork(nn.Module):
    """Reads each row's cells, with weights w and residuals r under the bias model:

        hidden = tanh(sum_j w[j] (r[j] (E[j] + x[j] F) + M[j]) / sqrt(n + 5)
                      + A [implicit feedback, bias, log n, x])

    where n = sum_j w[j], x is the row's attributes and x[j] those of column j. The code z and the
    offset are linear in `hidden`, and the inference network gives H = softmax(B z). No weight
    belongs to a row, so a new row needs no training.

    The drift is a learnt multiple of each recency-weighted mean of r. Those means do not enter
    `hidden`: they tell of a few ratings only, and the shareable file must be able to drop them.
    """

    def __init__(
        self, own: SideData, other: SideData, n_clusters: int, code_size: int, runtime: Runtime
    ) -> None:
        super().__init__()
        cells = own.cells
        counts = np.bincount(cells.rows, cells.measure, cells.n_rows)
        self.shrinkage, self.attributes = own.shrinkage, own.attributes
        self.components, self.column_components = own.components, other.components
        self.memories = runtime.tensor(np.array(() if cells.times is None else MEMORIES))
        self.learns_newcomers = bool(len(self.memories) or self.components.shape[1])
        """Whether training hides whole rows, which then have more to go by than an average."""
        # Far below the counts that training sees, the network would be extrapolating.
        low_count, self.usual_count = np.quantile(counts, [0.1, 0.5]).tolist()
        self.low_count = 0.0 if self.learns_newcomers else low_count
        basis = own.feedback.basis[:, 1:]  # the first component is the count again
        features = own.feedback.project(cells)[:, 1:] / (counts[:, None] + DAMPING)
        spread = np.linalg.norm(features) / np.sqrt(features.size or 1)
        self.feedback_basis = runtime.tensor(
            np.pad(basis, [(0, 0), (0, FEEDBACK_RANK - basis.shape[1])])
            * (FEEDBACK_SPREAD / (spread or 1))
        )

        def zeros(*shape: int) -> nn.Parameter:
            return nn.Parameter(runtime.tensor(np.zeros(shape)))

        self.rating_embeddings = nn.Parameter(0.01 * runtime.normal(cells.n_columns, HIDDEN_SIZE))
        self.mask_embeddings = zeros(cells.n_columns, HIDDEN_SIZE)
        self.from_features = runtime.linear(FEEDBACK_RANK + 2, HIDDEN_SIZE)
        self.from_attributes = zeros(own.components.shape[1], HIDDEN_SIZE)
        self.from_column_attributes = zeros(other.components.shape[1], HIDDEN_SIZE)
        self.drift_gains = zeros(len(self.memories))
        self.to_offset = runtime.linear(HIDDEN_SIZE, 1)
        self.to_code = runtime.linear(HIDDEN_SIZE, code_size)
        self.inference = runtime.linear(code_size, n_clusters)
        with torch.no_grad():
            self.to_offset.weight.zero_()
            self.to_code.weight.mul_(CODE_START)

    def shrunken_means(self, totals: Tensor, counts: Tensor, priors: Tensor) -> Tensor:
        return (totals + self.shrinkage * priors) / (counts + self.shrinkage)

    def forward(
        self, residuals: Sparse, mask: Sparse, times: Sparse | None, counts: Tensor, biases: Tensor
    ) -> Encoded:
        """`mask` holds the weights, and `residuals` have been multiplied by them."""
        feedback = mask @ self.feedback_basis / (counts + DAMPING)
        log_counts = ((counts.clamp(min=self.low_count) + 1) / (self.usual_count + 1)).log()
        features = self.from_features(torch.cat([feedback, biases, log_counts], dim=1))
        latest, recent = self._recent_means(residuals, mask, times)
        if len(self.from_attributes):
            features = features.addmm(self.components, self.from_attributes)
        sums = residuals @ self._rating_embeddings() + mask @ self.mask_embeddings
        hidden = features.addcmul(sums, (counts + DAMPING).rsqrt()).tanh()
        codes, offsets = self.to_code(hidden), biases + self.to_offset(hidden)
        log_memberships = self.inference(codes).log_softmax(dim=1)
        return Encoded(
            counts, hidden, biases, offsets, codes, log_memberships, residuals, latest, recent
        )

    def drift(self, encoded: Encoded, rows: Tensor, times: Tensor) -> Tensor:
        """What the latest ratings of each of `rows` add at its time."""
        fading = (
            self._recency(times - encoded.latest.index_select(0, rows)) * (times > NEVER)[:, None]
        )
        return (fading * encoded.recent.index_select(0, rows)) @ self.drift_gains

    def exported(self, rows: Encoded, weights: Sparse, prior: Prior) -> LatentSide:
        """The encoder, and its profiles of `rows`, whose cells had these `weights`."""
        squares = rows.residuals.row_values.square() / weights.row_values
        known = (
            *(rows.biases[:, 0], rows.offsets[:, 0], rows.codes, rows.memberships),
            *(rows.counts[:, 0], weights.by_row.reduce(squares, "sum", 0)),
            *(rows.latest, rows.recent * self.drift_gains),
        )
        encoder = Encoder(
            shrinkage=self.shrinkage,
            low_count=self.low_count,
            usual_count=self.usual_count,
            rating_embeddings=to_numpy(self._rating_embeddings()),
            mask_embeddings=to_numpy(self.mask_embeddings),
            feedback_basis=to_numpy(self.feedback_basis),
            from_features=_exported(self.from_features),
            to_offset=_exported(self.to_offset),
            to_code=_exported(self.to_code),
            inference=_exported(self.inference),
            average_hidden=to_numpy(rows.counts[:, 0] @ rows.hidden / rows.counts.sum()),
            attributes=replace(self.attributes, coefficients=prior.coefficients),
            from_attributes=to_numpy(self.from_attributes),
            memories=to_numpy(self.memories),
            drift_gains=to_numpy(self.drift_gains),
        )
        return LatentSide(encoder, Profiles(*map(to_numpy, known)))

    def _rating_embeddings(self) -> Tensor:
        if not len(self.from_column_attributes):
            return self.rating_embeddings
        return self.rating_embeddings.addmm(self.column_components, self.from_column_attributes)

    def _recency(self, gaps: Tensor) -> Tensor:
        # Past this floor the result would be denormal, and such numbers are slow on a CPU.
        return (-gaps.abs()[:, None] / self.memories).clamp_(min=-30).exp_()

    def _recent_means(
        self, residuals: Sparse, mask: Sparse, times: Sparse | None
    ) -> tuple[Tensor, Tensor]:
        """As `dynamics.recent_means`, over the cells that are not hidden."""
        lines, n_rows = mask.by_row, len(self.components)
        if times is None:
            return self.memories.new_full([n_rows], NEVER), self.memories.new_zeros(n_rows, 0)
        shown = times.row_values.masked_fill(mask.row_values == 0, NEVER)
        latest = lines.reduce(shown, "max", NEVER)
        recency = (
            self._recency(latest.index_select(0, lines.own) - shown) * (shown > NEVER)[:, None]
        )
        totals, weights = (
            lines.reduce(recency * own.row_values[:, None], "sum", 0) for own in (residuals, mask)
        )
        return latest, totals / (weights + RECENT_DAMPING)


class RatingNetwork(nn.Module):
    def __init__(
        self,
        cells: Triples,
        covariates: BothCovariates,
        baseline: Baseline,
        shape: Shape,
        runtime: Runtime,
    ) -> None:
        """Size the networks for these standardised `cells`."""
        super().__init__()
        users, items = (
            SideData(
                side,
                feedback,
                prior.shrinkage,
                attributes := AttributeModel.spanning(features),
                runtime.tensor(attributes.components(features, side.n_rows)),
            )
            for side, feedback, prior, features in zip(
                (cells, cells.transposed),
                Exposure.fit_both(cells, FEEDBACK_RANK + 1, n_iter=3),
                (baseline.users, baseline.items),
                covariates,
                strict=True,
            )
        )
        self.users = EncoderNetwork(users, items, shape.n_user_clusters, shape.code_size, runtime)
        self.items = EncoderNetwork(items, users, shape.n_item_clusters, shape.code_size, runtime)
        self.blocks = nn.Parameter(
            0.1 * runtime.normal(shape.n_user_clusters, shape.n_item_clusters)
        )

    def forward(self, batch: Batch) -> tuple[Encoded, Encoded]:
        """Encode the users and the items. A cell of weight 0 has no effect at all.

        The bias model is fitted anew from its priors, so that it knows nothing of the hidden cells.
        """
        cells, values, weights = batch.cells, batch.values, batch.weights
        mask, weighted = cells.holding(weights), cells.holding(weights * values)
        user_counts, user_totals = mask.sums(), weighted.sums()
        item_counts, item_totals = mask.T.sums(), weighted.T.sums()
        user_biases = batch.user_priors
        for _ in range(BIAS_SWEEPS):
            item_biases = self.items.shrunken_means(
                item_totals - mask.T @ user_biases, item_counts, batch.item_priors
            )
            user_biases = self.users.shrunken_means(
                user_totals - mask @ item_biases, user_counts, batch.user_priors
            )
        residuals = cells.holding(weights * (values - cells.sample_sum(user_biases, item_biases)))
        times = None if batch.times is None else cells.holding(batch.times)
        return (
            self.users(residuals, mask, times, user_counts, user_biases),
            self.items(residuals.T, mask.T, times and times.T, item_counts, item_biases),
        )

    def predict(self, users: Encoded, items: Encoded, targets: Batch) -> Tensor:
        """The formula of `model` at the cells of `targets`, less the trend."""
        user_ones, item_ones = torch.ones_like(users.offsets), torch.ones_like(items.offsets)
        left = users.offsets, user_ones, users.memberships @ self.blocks, CODE_SCALE * users.codes
        right = item_ones, items.offsets, items.memberships, items.codes
        scores = targets.cells.sample_product(torch.cat(left, dim=1), torch.cat(right, dim=1))
        if (times := targets.times) is None:
            return scores
        lines = targets.cells.by_row
        return (
            scores
            + self.users.drift(users, lines.own, times)
            + self.items.drift(items, lines.other, times)
        )


def _exported(layer: nn.Linear) -> Dense:
    return Dense(to_numpy(layer.weight.T.contiguous()), to_numpy(layer.bias))
