"""Files of arrays: NumPy's, MATLAB's, Matrix Market and IDX. Sizes are checked before reading."""

import io
import math
import pickle
import re
import subprocess
import sys
import zipfile
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from scipy import sparse

from recco import limits
from recco.errors import ReccoError
from recco.formats.sources import Source, any_error_is_damage, open_zip

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}

# Version 4 has no signature: it starts with a type, two sizes, a flag, and a name and its length.
_MATLAB_4 = re.compile(
    rb"(?s)([\0-\x34]\0{3}.{8}[\0\1]\0{3}.\0{3}|\0\0[\3\4].{9}\0{3}[\0\1]\0{3}.)[A-Za-z]\w*\0"
)

_LOAD_MAT = """
import io, pickle, sys, warnings, scipy.io
warnings.filterwarnings("error", "Unreadable variable")
variables = scipy.io.loadmat(io.BytesIO(sys.stdin.buffer.read()), spmatrix=False)
pickle.dump(variables, sys.stdout.buffer)
"""


def read_arrays(source: Source) -> dict[str, Any] | None:
    """A file's dense and sparse arrays by name, or None if it is in none of these formats."""
    head = source.head(128)
    with any_error_is_damage(source.name):
        if head.startswith(npy.MAGIC_PREFIX):
            return {"": read_npy(source.stream, source.size(), source.name)}
        if head.startswith(b"PK\x03\x04"):
            with open_zip(source) as archive:
                arrays = read_npz(archive, source.name)
            if not {"format", "shape", "data"} <= arrays.keys():
                return arrays or None
            _check_sides(arrays["shape"].tolist(), source.name)  # the parts of one sparse matrix
            source.stream.seek(0)
            return {"": _checked(sparse.load_npz(source.stream))}
        if re.match(rb"MATLAB \d", head) or _MATLAB_4.match(head):
            return _read_mat(source)
        if head.lower().startswith(b"%%matrixmarket"):
            return {"": _read_matrix_market(source)}
        if len(head) > 3 and head[:2] == b"\0\0" and head[2] in _IDX_TYPES and 0 < head[3] <= 4:
            return {"": _read_idx(source, np.dtype(_IDX_TYPES[head[2]]), head[3])}
    return None


def read_npy(stream: IO[bytes], size: int, name: str) -> NDArray[Any]:
    """Read one array of at most `size` bytes. Nothing is ever unpickled."""
    is_old = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise ReccoError(f"{name} holds Python objects, which could run code. Save plain arrays.")
    if (declared := math.prod(shape) * max(1, dtype.itemsize)) > size:
        raise EOFError(f"an array of {declared:,} bytes is declared in {size:,}")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def read_npz(archive: zipfile.ZipFile, name: str) -> dict[str, NDArray[Any]]:
    arrays = {}
    for entry in archive.infolist():
        if (key := entry.filename.removesuffix(".npy")) != entry.filename:
            with archive.open(entry) as stream:
                arrays[key] = read_npy(stream, entry.file_size, name)
    return arrays


def _read_mat(source: Source) -> dict[str, Any]:
    from scipy.io.matlab import varmats_from_mat, whosmat

    if source.head().startswith(b"MATLAB 7.3"):
        raise ReccoError(f"{source.name} is in MATLAB's HDF5 format. Save it with '-v7'.")
    is_old = not source.head().startswith(b"MATLAB")
    for _, variable in [("", source.stream)] if is_old else varmats_from_mat(source.stream):
        with suppress(TypeError):  # an object, such as a string or a table, has no shape
            for name, shape, kind in whosmat(variable):
                _check_sides(shape, source.name)
                if kind != "sparse":
                    limits.check_dense(shape, f"{name} in {source.name}")
    source.stream.seek(0)
    # One wrong byte can crash SciPy's reader outright, so it runs in a process of its own.
    command = [sys.executable, "-P", "-c", _LOAD_MAT]
    loaded = subprocess.run(command, input=source.stream.read(), capture_output=True, check=False)
    if loaded.returncode:
        complaints = loaded.stderr.decode(errors="replace").splitlines()
        raise EOFError(complaints[-1] if complaints else "SciPy cannot read it")
    variables = pickle.loads(loaded.stdout)  # written just now by that process
    return {name: _checked(value) for name, value in variables.items() if not name.startswith("__")}


def _read_matrix_market(source: Source) -> Any:
    from scipy.io import mminfo, mmread

    text = source.stream.read() + b"\n"
    if b"\0" in text:
        raise EOFError("it holds a NUL byte")
    n_rows, n_columns, n_entries, form, *_ = mminfo(io.BytesIO(text))
    _check_sides((n_rows, n_columns), source.name)
    if form == "array":
        limits.check_dense((n_rows, n_columns), source.name)
    if not 0 < n_entries <= len(text):
        raise EOFError(f"{n_entries:,} entries are declared in {len(text):,} bytes")
    return mmread(io.BytesIO(text), spmatrix=False)


def _read_idx(source: Source, dtype: np.dtype[Any], n_axes: int) -> NDArray[Any]:
    """MNIST's format. Each image becomes a row."""
    shape = np.frombuffer(source.stream.read(4 + 4 * n_axes)[4:], ">u4", n_axes).tolist()
    limits.check_dense(shape, source.name)
    cells = np.frombuffer(source.stream.read(), dtype).reshape(shape)
    return cells if n_axes == 1 else cells.reshape(shape[0], math.prod(shape[1:]))


def _check_sides(shape: tuple[int, ...], name: str) -> None:
    limits.check_size(name, max(shape), limits.MAX_SIDE, "rows or columns", "Drop the empty ones.")


def _checked(array: Any) -> Any:
    """SciPy's own routines trust a sparse matrix's indices."""
    if sparse.issparse(array) and array.format in ("csr", "csc", "bsr"):
        array.check_format(full_check=True)
    return array
