"""Ratings in memory: values, weights, ids, times, the scale, and attributes."""

from recco.attributes.encoding import Encoding
from recco.attributes.joining import as_attributes
from recco.attributes.table import Attributes
from recco.ratings.log import Ratings
from recco.ratings.scale import Scale
from recco.tables.ids import Ids

__all__ = ["Attributes", "Encoding", "Ids", "Ratings", "Scale", "as_attributes"]
