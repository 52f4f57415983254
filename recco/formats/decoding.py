"""From bytes to blocks of whole lines."""

import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from charset_normalizer import from_bytes

from recco import limits
from recco.errors import ReccoError, warn
from recco.formats.sources import Source
from recco.formats.table import Dialect
from recco.messages import option, shown

BLOCK_CHARACTERS = 1 << 22

# The detector scores Czech in cp1250 and French in cp1252 alike, and Chinese as it does Korean.
# So more candidates would only spoil these.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "gb18030", "cp932"]
WESTERN_LEAD = 0.5
"""How much less messy than Windows-1252 the detector must find a text in another alphabet."""
WORDS_SHOWN = 5
"""Of a text whose encoding is a guess: enough for its owner to see a wrong one."""


def text_blocks(source: Source, dialect: Dialect, facts: dict[str, Any]) -> Iterator[str]:
    """A file's text, in blocks that each end with a line. Every line end becomes a newline."""
    encoding = dialect.encoding or _encoding(source, dialect.legacy_encoding)
    facts.update(encoding=encoding, n_lines=0)
    source.stream.seek(0)
    try:
        text = io.TextIOWrapper(source.stream, encoding)
    except LookupError:
        raise ReccoError(f"There is no encoding {encoding!r}. Try utf-8 or cp1251.") from None
    try:
        while block := text.read(BLOCK_CHARACTERS):
            end = text.readline(limits.MAX_LINE + 1)
            block = (block + end).replace("\ufeff", "").removesuffix("\n") + "\n"
            if (index := block.find("\0")) >= 0:
                line = facts["n_lines"] + 1 + block.count("\n", 0, index)
                raise _not_text(source, f"line {line} holds a NUL byte, which text does not")
            facts["n_lines"] += block.count("\n")
            # Only the last line can be longer than a block.
            line, length = facts["n_lines"], len(block) - block.rfind("\n", 0, -1) - 2
            cure = "Save it with a line for each row."
            limits.check_size(
                f"{source.name}, line {line}, so far,", length, limits.MAX_LINE, "characters", cure
            )
            yield block
    except UnicodeError:
        raise _not_text(source, f"this is not {encoding} text") from None
    finally:
        if not text.closed:
            text.detach()  # the stream is the source's to close


def _encoding(source: Source, legacy: str | None) -> str:
    """Unicode is certain. Any other encoding is `legacy`, or a guess that the user is shown."""
    sample = _telling_bytes(source)
    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    messes = {name: match.chaos for match in matches for name in match.could_be_from_charset}
    if unicode := [name for name in messes if name.startswith("utf")]:
        return min(unicode, key=messes.__getitem__).replace("_", "-")
    if legacy and not legacy.lower().startswith("utf"):
        return legacy
    if not messes:
        raise _not_text(source, "this is not text in any usual encoding")
    if "cp1252" in messes:  # stray accents or signs are no other alphabet
        messes["cp1252"] -= WESTERN_LEAD if re.search(rb"[\x80-\xff]{4}", sample) else math.inf
    guess = min(messes, key=messes.__getitem__)
    words = islice(dict.fromkeys(sample.decode(guess, "replace").split()), WORDS_SHOWN)
    warn(
        f"{source.name} is not UTF-8, and was read as {guess}: {', '.join(map(shown, words))}. If "
        f"that is misspelt, save the file as UTF-8 or name its {option('encoding')}."
    )
    return guess


def _telling_bytes(source: Source) -> bytes:
    """The first words that are not ASCII, since a log's ids would drown them."""
    stream, head = source.stream, source.head(1 << 12)
    if b"\0" in head:  # UTF-16 and UTF-32 are known by their start
        return head
    blocks = iter(lambda: stream.read(1 << 20) + stream.readline(limits.MAX_LINE), b"")
    block = next((block for block in blocks if not block.isascii()), b"")
    words = (word for word in re.split(rb"[\0-/:-?]+", block) if not word.isascii())
    return b" ".join(islice(words, 2000))


def _not_text(source: Source, problem: str) -> ReccoError:
    cure = f"If it is a table, save it as UTF-8 or name its {option('encoding')}."
    return ReccoError(f"{source.name}: {problem}. {cure}")
