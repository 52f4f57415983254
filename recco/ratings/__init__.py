"""Ratings in memory: values, weights, ids, times, the scale, and attributes."""

from recco.ratings.attributes import Attributes
from recco.ratings.encoding import Encoding
from recco.ratings.ids import Ids
from recco.ratings.joining import as_attributes
from recco.ratings.log import Ratings
from recco.ratings.scale import Scale

__all__ = ["Attributes", "Encoding", "Ids", "Ratings", "Scale", "as_attributes"]
