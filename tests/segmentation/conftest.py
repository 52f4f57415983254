import numpy as np
import pytest

from recco.compute.triples import Triples


@pytest.fixture(scope="session")
def stars():
    """A function from a matrix of scores to a random share of its cells, as 1 to 5 stars."""

    def stars(scores, share, rng):
        rows, columns = np.nonzero(rng.random(scores.shape) < share)
        values = np.rint(rng.normal(scores[rows, columns], 0.6)).clip(1, 5)
        return Triples.from_coordinates(rows, columns, values, None, scores.shape)

    return stars
