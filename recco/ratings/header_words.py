"""Moved."""

# ruff: noqa
from recco.tables.header_words import *
