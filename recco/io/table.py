"""Moved."""

# ruff: noqa
from recco.formats.table import *
