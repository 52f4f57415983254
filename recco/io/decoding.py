"""From bytes to blocks of whole lines."""

import io
import re
from collections.abc import Iterator
from itertools import islice

from charset_normalizer import from_bytes

from recco.errors import ReccoError
from recco.io import limits
from recco.io.sources import Source
from recco.ratings.cells import option

BLOCK_CHARACTERS = 1 << 22

# With more to choose from, the detector reads MovieLens's Latin-1 titles as Central European.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "gb18030", "cp932"]
WESTERN_LEAD = 0.5
"""How much less messy than Windows-1252 the detector must find a text in another alphabet."""


class Lines:
    """A file's text, in blocks that each end with a line. Every line end becomes a newline."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self._source, self.count = source, 0
        self.encoding = encoding or self._detect()

    def __iter__(self) -> Iterator[str]:
        self._source.stream.seek(0)
        try:
            text = io.TextIOWrapper(self._source.stream, self.encoding)
        except LookupError:
            raise ReccoError(
                f"There is no encoding called {self.encoding!r}. Try utf-8 or cp1251."
            ) from None
        try:
            while block := text.read(BLOCK_CHARACTERS) + text.readline(limits.MAX_LINE + 1):
                block = block.replace("\ufeff", "").removesuffix("\n") + "\n"
                self._check(block)
                self.count += block.count("\n")
                yield block
        except UnicodeError:
            raise self._refusal(f"this is not {self.encoding} text") from None
        finally:
            if not text.closed:
                text.detach()  # the stream is the source's to close

    def _detect(self) -> str:
        """The detector gets the first words that are not ASCII, as ids would drown them."""
        stream, sample = self._source.stream, self._source.head(1 << 12)
        if b"\0" not in sample:  # UTF-16 and UTF-32 are known by their start
            blocks = iter(lambda: stream.read(1 << 20) + stream.readline(limits.MAX_LINE), b"")
            block = next((block for block in blocks if not block.isascii()), b"")
            words = (word for word in re.split(rb"[\0-/:-?]+", block) if not word.isascii())
            sample = b" ".join(islice(words, 2000))
        matches = from_bytes(
            sample, cp_isolation=ENCODINGS, threshold=1e9, preemptive_behaviour=False
        )
        if not matches:
            raise self._refusal("this is not text in any usual encoding")
        messes = {name: m.chaos for m in matches for name in m.could_be_from_charset}
        # Unicode never decodes by accident, and stray accents or signs are no other alphabet.
        leads = dict.fromkeys(ENCODINGS[:3], 2e9)
        leads["cp1252"] = WESTERN_LEAD if re.search(rb"[\x80-\xff]{4}", sample) else 1e9
        return min(messes, key=lambda name: messes[name] - leads.get(name, 0)).replace("_", "-")

    def _check(self, block: str) -> None:
        def line_of(index: int) -> int:
            return self.count + 1 + block.count("\n", 0, index)

        if (index := block.find("\0")) >= 0:
            raise self._refusal(f"line {line_of(index)} holds a NUL byte, which text does not")
        start = block.rfind("\n", 0, -1) + 1  # only the last line can be longer than a block
        if (length := len(block) - start - 1) > limits.MAX_LINE:
            raise ReccoError(
                f"{self._source.name}, line {line_of(start)} has at least {length:,} characters, "
                f"and the limit is {limits.MAX_LINE:,}. Save it with a line for each row."
            )

    def _refusal(self, problem: str) -> ReccoError:
        return ReccoError(
            f"{self._source.name}: {problem}. If it is a table, save it as UTF-8 "
            f"or name its {option('encoding')}."
        )
