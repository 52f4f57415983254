"""Classic3's confusion matrices under ITCC, with 20, 500 and 2,500 word clusters.

python -m evaluation.classic3 DATA
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from evaluation.matrix_runs import RESULTS, markdown
from recco.bregman.data.matrices import SparseCells
from recco.bregman.fit import fit_coclustering
from recco.cluster.base import Matrix
from recco.compute.arrays import Ints
from recco.evaluation.cluster_harness import fit_runs
from recco.evaluation.cluster_metrics import accuracy, confusion_matrix
from recco.evaluation.cluster_plot import plot_reordered, save_figure
from recco.io.matrices import read_matrix

RUNS = 3

# From the slides on Bregman co-clustering: a row a cluster, a column a class.
PUBLISHED = {
    20: [[1389, 1, 2], [9, 1455, 33], [0, 4, 998]],
    500: [[1364, 3, 18], [5, 1446, 21], [29, 11, 994]],
    2500: [[920, 49, 292], [31, 1239, 404], [447, 172, 337]],
}

PAGE = """\
# Classic3 under ITCC

3,891 abstracts from three collections, in 3 clusters, with their 4,303 words in 20, 500 or 2,500.
Accuracy is the mean and standard deviation over {runs} seeds of one start each. From
`python -m evaluation.classic3 DATA`.

{summary}
The published figures are from the slides on Bregman co-clustering (Banerjee, Dhillon, Ghosh, Merugu
and Modha), where accuracy collapses as the word clusters multiply. recco starts from a low-rank
sketch of the matrix; the last column runs the same loop from random labels.

![Classic3, shuffled and then sorted by 3 x 20 clusters](classic3.png)

## Confusion matrices

Seed 0. A row is a cluster, and a column is a collection, named by its number of abstracts.
Published counts are in brackets.

{matrices}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    matrix = read_matrix(parser.parse_args().data / "matrices" / "classic3.mat")
    assert matrix.labels is not None
    # The file lists the collections in turn, which would give the picture away.
    order = np.random.default_rng(0).permutation(len(matrix.labels))
    counts, classes = matrix.values[order], matrix.labels[order]
    summary, sections = [], []
    for n_word_clusters, published in PUBLISHED.items():
        runs = fit_runs(["itcc:n_init=1"], counts, 3, n_word_clusters, range(RUNS))
        found = [(run.model.row_labels_, run.model.column_labels_) for run in runs]
        from_random = [random_start(counts, n_word_clusters, seed) for seed in range(RUNS)]
        summary.append(
            {
                "word clusters": n_word_clusters,
                "published": f"{np.trace(published) / len(classes):.3f}",
                "recco": spread([accuracy(classes, rows) for rows, _ in found]),
                "recco, from random labels": spread([accuracy(classes, r) for r in from_random]),
            }
        )
        table = beside(confusion_matrix(classes, found[0][0]), np.array(published))
        sections.append(f"### {n_word_clusters:,} word clusters\n\n{markdown(table)}")
        if n_word_clusters == 20:
            figure = plot_reordered(counts, {"itcc, 3 x 20": found[0]})
            save_figure(figure, RESULTS / "classic3.png")
    page = PAGE.format(
        runs=RUNS, summary=markdown(pd.DataFrame(summary)), matrices="\n".join(sections)
    )
    (RESULTS / "classic3.md").write_text(page, encoding="utf-8")


def random_start(counts: Matrix, n_word_clusters: int, seed: int) -> Ints:
    rng, sizes = np.random.default_rng(seed), (3, n_word_clusters)
    start = [rng.permutation(n) % size for n, size in zip(counts.shape, sizes, strict=True)]
    fit = fit_coclustering(
        SparseCells(counts), sizes, divergence="i-divergence", scheme=3, start=start, rng=rng
    )
    return fit.model.labels[0]


def spread(scores: list[float]) -> str:
    return f"{np.mean(scores):.3f} ± {np.std(scores):.3f}"


def beside(ours: pd.DataFrame, published: Ints) -> pd.DataFrame:
    """Our counts with the published ones, whose collections are recognised by their sizes."""
    order = [ours.sum().tolist().index(size) for size in published.sum(axis=0)]
    cells = ours.iloc[order, order].astype(str) + " (" + published.astype(str).astype(object) + ")"
    cells.columns = [f"{size:,} abstracts" for size in published.sum(axis=0)]
    return cells


if __name__ == "__main__":
    main()
