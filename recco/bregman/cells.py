"""Moved to `recco.bregman.data.cells`."""

from recco.bregman.data.cells import Cells, Entries, Guess, MatrixCells

__all__ = ["Cells", "Entries", "Guess", "MatrixCells"]
