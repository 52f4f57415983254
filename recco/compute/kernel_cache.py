"""numba's disk cache, made to notice every source that a kernel is compiled from.

numba looks only at the kernel's own file. But a kernel inlines functions and constants of other
files, and would go on running their old machine code after an edit or an upgrade.
"""

import glob
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (recco[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


class KernelCache(FunctionCache):
    """The stamp is in the files' names, as numba unpickles an index before it checks its age."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _stamp(Path(function.__code__.co_filename))
        self._cache_file = IndexDataCacheFile(
            self.cache_path, f"{self._impl.filename_base}.{stamp}", stamp
        )
        self._stamp = stamp

    def save_overload(self, signature: Any, compiled: Any) -> None:
        name = glob.escape(self._impl.filename_base.rpartition("-")[0])  # less the line number
        for file in Path(self.cache_path).glob(f"{name}-*.nb[ic]"):
            if self._stamp not in file.name:
                with suppress(OSError):
                    file.unlink()
        super().save_overload(signature, compiled)


@cache
def _stamp(file: Path) -> str:
    """A hash of `file`, and of all the modules of recco that it imports, however indirectly."""
    files = [file]
    for reached in files:
        files += sorted(set(_imported(reached)) - set(files))
    return hashlib.sha256(b"".join(reached.read_bytes() for reached in files)).hexdigest()[:16]


@cache
def _imported(file: Path) -> list[Path]:
    places = []
    for module, names in _IMPORT.findall(file.read_bytes()):
        place = _ROOT.joinpath(*module.decode().split("."))
        places += [place, *(place / name for name in re.findall(r"\w+", names.decode()))]
    return [source for place in places if (source := place.with_suffix(".py")).is_file()]
