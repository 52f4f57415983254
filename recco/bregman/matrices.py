"""Moved to `recco.bregman.data.matrices`."""

from recco.bregman.data.matrices import SparseCells, TripleCells, dense_cells

__all__ = ["SparseCells", "TripleCells", "dense_cells"]
