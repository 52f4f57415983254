"""Moved to `recco.bregman.objective`."""

from recco.bregman.objective import BareSums, Summary

__all__ = ["BareSums", "Summary"]
