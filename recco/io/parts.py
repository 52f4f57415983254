"""An output in parts, which several processes write: all the new parts, or else the old ones.

Parts are written in a hidden folder, and moved into place once all are whole. A hidden manifest
says which files recco wrote, so that a later run replaces those and touches no other.
"""

from __future__ import annotations

import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from recco.errors import ReccoError
from recco.formats.paths import PathLike, as_name, expand, is_remote
from recco.io.output import check_output, explained, text_output, write_table

MANIFEST = ".recco-parts.json"
FORMATS = (".parquet", ".pq", ".csv.gz", ".tsv.gz", ".tsv")
"""A folder whose name ends in one of these gets parts of that format. Any other gets CSV."""

Stamps = dict[str, list[int]]
"""Each file's size and time of last change, by its name."""


@dataclass(frozen=True)
class Parts:
    """The files in a folder whose names have a prefix, a number and a suffix."""

    folder: Path
    prefix: str
    suffix: str

    @classmethod
    def named_by(cls, output: PathLike | None) -> Parts | None:
        """The parts that a folder or a pattern with one * stands for; None for a single file."""
        if output is None or is_remote(name := as_name(output)) or name == "-":
            return None
        path = Path(name).absolute()
        if "*" in name and not os.path.lexists(path):
            if name.count("*") > 1 or "*" not in path.name:
                raise ReccoError(
                    f"Cannot write {output}: a pattern has one * in the name of the file, such as "
                    "lists/part-*.parquet."
                )
            return cls(path.parent, *path.name.split("*"))
        if os.fspath(output).endswith(("/", os.sep)) or os.path.isdir(path):  # noqa: PTH112
            return cls(path, "part-", next(filter(name.lower().endswith, FORMATS), ".csv"))
        return None

    def __str__(self) -> str:
        return str(self.folder / f"{self.prefix}*{self.suffix}")

    def path(self, number: int) -> Path:
        return self.folder / f"{self.prefix}{number:05}{self.suffix}"

    def write(self, number: int, table: pd.DataFrame) -> None:
        if not self.folder.is_dir():
            raise ReccoError(
                f"A worker cannot see {self.folder.parent}. Write to a folder that all the "
                "machines share, or name one file, which this machine then writes."
            )
        write_table(table, self.path(number))

    def check(self, inputs: Iterable[PathLike | None] = ()) -> None:
        """Refuse, before any long work, parts that cannot be written or would replace others."""
        with explained(self):
            if self.folder.exists() and not self.folder.is_dir():
                raise ReccoError(f"Cannot write {self}: {self.folder} is a file, not a folder.")
            if not self.folder.exists():  # it will be made, so its own folder must take files
                check_output(self.folder.with_name(self.path(0).name + secrets.token_hex(4)))
                return
            check_output(self.path(0))
            present, ours = self._present(), self._manifest()
        if foreign := [name for name, stamp in present.items() if ours.get(name) != stamp]:
            raise ReccoError(
                f"{self.folder / foreign[0]} would be replaced, or be taken for a part, and it is "
                "not as recco wrote it. Move it away, or choose another output."
            )
        sources = {
            Path(f.path).resolve() for path in inputs if path is not None for f in expand(path)
        }
        if any((self.folder / name).resolve() in sources for name in present):
            raise ReccoError(f"The output {self} is also an input. Choose another name for it.")

    @contextmanager
    def replacing(self) -> Iterator[Parts]:
        """Yield parts to write, which replace these only if the block ends without an error."""
        self.check()
        is_new = not self.folder.exists()
        hidden = self.folder / f".recco-{secrets.token_hex(4)}.partial"
        with explained(self):
            hidden.mkdir(parents=True)
        try:
            yield (written := Parts(hidden, self.prefix, self.suffix))
            self.check()
            with explained(self):
                self._replace_with(written)
        finally:
            with suppress(OSError):
                # Renamed first, as a worker that has yet to hear of a failure may still add to it.
                shutil.rmtree(hidden.rename(hidden.with_suffix(".done")))
                if is_new:
                    self.folder.rmdir()  # only if it is empty

    def files(self) -> list[Path]:
        """Whatever the pattern matches. As in a shell, * matches no hidden file."""
        return sorted(
            path
            for path in self.folder.iterdir()
            if path.name.startswith(self.prefix)
            and path.name[len(self.prefix) :].endswith(self.suffix)
            and path.name.startswith(".") == self.prefix.startswith(".")
            and not path.name.startswith(".recco-")
        )

    def _replace_with(self, written: Parts) -> None:
        """The old parts go first, so that not even a kill leaves a mix of two runs."""
        old, new = self._present(), written._present()
        others = {name: stamp for name, stamp in self._manifest().items() if name not in old}
        for name in old:
            (self.folder / name).unlink()
        with text_output(self.folder / MANIFEST) as stream:
            json.dump(others | new, stream)
        for name in new:
            (written.folder / name).rename(self.folder / name)

    def _present(self) -> Stamps:
        found = {path.name: path.lstat() for path in self.files()}
        return {name: [status.st_size, status.st_mtime_ns] for name, status in found.items()}

    def _manifest(self) -> Stamps:
        """Without a sound one, no file counts as recco's."""
        with suppress(FileNotFoundError, TypeError, ValueError):
            return dict(json.loads((self.folder / MANIFEST).read_bytes()))
        return {}


def check_file_or_parts(output: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """`check_output` for an output that may name parts."""
    if parts := Parts.named_by(output):
        parts.check(inputs)
    else:
        check_output(output, inputs)
