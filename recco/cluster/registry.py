"""The one table of matrix methods. The command line and the harness read it."""

from recco import specs
from recco.cluster.base import Coclustering, Matrix, is_mostly_zero, stored_values

_BREGMAN = "recco.cluster.bregman:BregmanCoclustering"
_ITCC = f"{_BREGMAN}:divergence=i-divergence,scheme=3"
_DEEP = "recco.cluster.deepcc:DeepCoclustering"

METHODS = {
    "bregman": _BREGMAN,
    "itcc": _ITCC,
    "ccinfo": _ITCC,
    "mssr": f"{_BREGMAN}:divergence=squared,scheme=4",
    "one-sided": "recco.cluster.bregman:BregmanClustering",
    "soft": "recco.cluster.soft:SoftCoclustering",
    "deepcc": _DEEP,
    "dcc-inf": f"{_DEEP}:ablation=inf",
    "dcc-dae": f"{_DEEP}:ablation=dae",
    "dcc-log": f"{_DEEP}:ablation=log",
    "dcc-sep": f"{_DEEP}:ablation=sep",
    "kmeans": "recco.cluster.kmeans:KMeansBaseline",
    "scc": "recco.cluster.spectral:SCC",
    "sbc": "recco.cluster.spectral:SBC",
    "ccmod": "recco.cluster.ccmod:CCMod",
    "drcc": "recco.cluster.drcc:DRCC",
    "scmk": "recco.cluster.scmk:SCMK",
}


def make_method(
    spec: str, n_row_clusters: int, n_column_clusters: int | None = None, seed: int | None = 0
) -> Coclustering:
    """An unfitted estimator from a name and options, as the command line's `-m` takes them.

    Parameters
    ----------
    spec : str
        A key of `METHODS`, and then any options: `bregman:scheme=4,n_init=3`.
    n_row_clusters : int
        The number of row clusters.
    n_column_clusters : int, optional
        The number of column clusters, for the methods that have one of their own.
    seed : int or None, default=0
        The estimator's `random_state`.

    Returns
    -------
    Coclustering

    Examples
    --------
    >>> make_method("itcc", 3)
    BregmanCoclustering(divergence='i-divergence', n_row_clusters=3, scheme=3)
    """
    return specs.build(
        spec,
        METHODS,
        "method",
        n_row_clusters=n_row_clusters,
        n_column_clusters=n_column_clusters,
        random_state=seed,
    )


def default_method(matrix: Matrix) -> str:
    """`itcc` for what looks like counts, mostly 0 and none negative or missing; else `bregman`."""
    return "itcc" if is_mostly_zero(matrix) and (stored_values(matrix) >= 0).all() else "bregman"
