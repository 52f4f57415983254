"""From bytes to blocks of whole lines."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from charset_normalizer import from_bytes

from recco import limits
from recco.errors import ReccoError
from recco.formats.sources import Source
from recco.messages import option

BLOCK_CHARACTERS = 1 << 22

# With more to choose from, the detector reads MovieLens's Latin-1 titles as Central European.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "gb18030", "cp932"]
WESTERN_LEAD = 0.5
"""How much less messy than Windows-1252 the detector must find a text in another alphabet."""


def text_blocks(source: Source, encoding: str | None, facts: dict[str, Any]) -> Iterator[str]:
    """A file's text, in blocks that each end with a line. Every line end becomes a newline."""
    facts.update(encoding=(encoding := encoding or _encoding(source)), n_lines=0)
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


def _encoding(source: Source) -> str:
    """The detector gets the first words that are not ASCII, as ids would drown them."""
    stream, sample = source.stream, source.head(1 << 12)
    if b"\0" not in sample:  # UTF-16 and UTF-32 are known by their start
        blocks = iter(lambda: stream.read(1 << 20) + stream.readline(limits.MAX_LINE), b"")
        block = next((block for block in blocks if not block.isascii()), b"")
        words = (word for word in re.split(rb"[\0-/:-?]+", block) if not word.isascii())
        sample = b" ".join(islice(words, 2000))
    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    if not (messes := {name: m.chaos for m in matches for name in m.could_be_from_charset}):
        raise _not_text(source, "this is not text in any usual encoding")
    # Unicode never decodes by accident, and stray accents or signs are no other alphabet.
    leads = dict.fromkeys(ENCODINGS[:3], 2e9)
    leads["cp1252"] = WESTERN_LEAD if re.search(rb"[\x80-\xff]{4}", sample) else 1e9
    return min(messes, key=lambda name: messes[name] - leads.get(name, 0)).replace("_", "-")


def _not_text(source: Source, problem: str) -> ReccoError:
    cure = f"If it is a table, save it as UTF-8 or name its {option('encoding')}."
    return ReccoError(f"{source.name}: {problem}. {cure}")
