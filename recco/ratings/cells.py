"""Moved."""

# ruff: noqa
from recco.tables.cells import *
from recco.messages import *
from recco.tables.numbers import *
