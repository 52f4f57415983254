"""Moved."""

# ruff: noqa
from recco.formats.headers import *
