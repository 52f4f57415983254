"""Moved."""

# ruff: noqa
from recco.formats.reader import *
