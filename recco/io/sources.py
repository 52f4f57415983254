"""Moved."""

# ruff: noqa
from recco.formats.sources import *
