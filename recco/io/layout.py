"""Moved."""

# ruff: noqa
from recco.formats.layout import *
from recco.formats.layout import Expectation as Kind
