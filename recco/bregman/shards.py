"""Moved to `recco.bregman.data.shards`."""

from recco.bregman.data.shards import Job, ShardedCells, Shards

__all__ = ["Job", "ShardedCells", "Shards"]
