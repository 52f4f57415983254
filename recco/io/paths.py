"""Moved."""

# ruff: noqa
from recco.formats.paths import *
