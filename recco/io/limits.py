"""Moved."""

# ruff: noqa
from recco.limits import *
