"""Moved."""

# ruff: noqa
from recco.tables.ids import *
