"""Moved to `recco.compute.bias`."""

from recco.compute.bias import Offsets, fit_offsets, likely_shrinkage, shrunken_means

__all__ = ["Offsets", "fit_offsets", "likely_shrinkage", "shrunken_means"]
