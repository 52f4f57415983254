"""Moved to `recco.compute.kmeans`."""

from recco.compute.kmeans import kmeans

__all__ = ["kmeans"]
