"""Moved."""

# ruff: noqa
from recco.tables.columns import *
