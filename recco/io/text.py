"""Users' text, made safe for a terminal or a spreadsheet."""

import re

# Control codes, line separators, lone surrogates, and the marks that reorder what follows them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

FORMULA_TEXT = r"^\s*[=+\-@]"
"""The start of text that a spreadsheet would run."""
FORMULA_ID = r"(?s)^\s*(?:=|[+\-@].*[(|!])"
"""The same for ids. `-0Oq` and `@ann` can call nothing, and must still join to other tables."""


def printable(text: object) -> str:
    r"""Spell out the characters that a terminal would obey. Print the result with markup off.

    >>> print(printable("Amélie\x1b[2J"))
    Amélie\x1b[2J
    """
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))
