"""Describes arrays, sparse matrices and data frames to the core, which reads them in place."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InputError


@dataclass(frozen=True)
class Dense:
    values: NDArray[Any]  # Features may also be an array on a GPU.
    levels: list[str] | None = None  # If given, the values are int32 positions here, or -1.
    is_ordered: bool = False  # The data declares the order of the levels.
    time_type: str = ""  # If the values are the int64 of times or durations, NumPy's name for them.


@dataclass(frozen=True)
class Sparse:
    values: NDArray[Any]
    indices: NDArray[np.int32]
    offsets: NDArray[np.int64]
    width: int


@dataclass(frozen=True)
class Table:
    columns: dict[str, Dense]


@dataclass(frozen=True)
class Lazy:
    """An array that producers' threads read a box at a time, by its first position and extents."""

    read: Callable[[list[int], list[int]], NDArray[Any]]
    dtype: str
    time_type: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dimensions: tuple[str, ...]
    is_coordinate: bool


Item = Dense | Sparse | Table | Lazy


def rows_of(item: Item) -> int:
    if isinstance(item, Table):
        return len(next(iter(item.columns.values())).values)
    if isinstance(item, Lazy):
        return item.shape[0]
    return len(item.values) if isinstance(item, Dense) else len(item.offsets) - 1


def is_instance(data: Any, module: str, kind: str) -> bool:
    """`isinstance` for a class of an optional package, without importing it."""
    return isinstance(data, getattr(sys.modules.get(module), kind, ()))


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def is_on_gpu(data: Any) -> bool:
    """Such as an array of PyTorch, CuPy or JAX. DLPack numbers CUDA's two kinds of memory so."""
    return hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] in (2, 13)


def _exportable(data: Any) -> Any:
    """PyTorch does not export a tensor whose gradient it tracks."""
    return data.detach() if getattr(data, "requires_grad", False) else data


def on_host(data: Any) -> Any:
    """A copy of an array on a GPU, and anything else as it is."""
    return _core.host_copy_of(_exportable(data)) if is_on_gpu(data) else data


def numbers_of(data: Any, name: str) -> NDArray[Any]:
    """The array itself if the core can read it, and otherwise a copy that it can."""
    data = on_host(data)
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(np.result_type(data.dtype, np.float32)), np.nan)
    try:
        values = np.asarray(data)
        if values.dtype.kind == "O" or (values.dtype.kind == "f" and values.itemsize > 8):
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is no array of numbers: {error}") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {values.dtype}, but real numbers are needed")
    if values.ndim == 0:
        raise InputError(f"{name} is one value, not rows")
    return np.require(values, values.dtype.newbyteorder("="), "A")


def sparse_of(data: Any, name: str) -> Sparse:
    if data.ndim != 2:
        raise InputError(f"{name} is sparse, but no matrix")
    matrix = data.tocsr()
    try:
        matrix.check_format()
    except ValueError as error:
        raise InputError(f"{name} is a damaged sparse matrix: {error}") from None
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Sparse(
        np.ascontiguousarray(numbers_of(matrix.data, name)),
        np.ascontiguousarray(matrix.indices, np.int32),
        np.ascontiguousarray(matrix.indptr, np.int64),
        matrix.shape[1],
    )


def array_of(data: Any, name: str) -> Dense | Sparse:
    return sparse_of(data, name) if is_sparse(data) else Dense(numbers_of(data, name))


def time_type_of(dtype: Any) -> str:
    return dtype.name if isinstance(dtype, np.dtype) and dtype.kind in "mM" else ""


def times_or_array_of(data: Any, name: str) -> Dense | Sparse:
    """Times and durations travel as their int64."""
    if time_type := time_type_of(getattr(data, "dtype", None)):
        ticks = np.asarray(data, time_type).view(np.int64)
        return Dense(numbers_of(ticks, name), time_type=time_type)
    return array_of(data, name)


def features_of(data: Any) -> Dense | Sparse:
    """An array on a GPU stays there."""
    if not is_on_gpu(data):
        return array_of(data, "X")
    if len(data.shape) != 2:
        raise InputError(f"X on a GPU must be rows by features, not of shape {tuple(data.shape)}")
    return Dense(_exportable(data))


def labels_of(data: Any, name: str) -> Dense:
    """Numbers as they are, and words as the positions of their levels."""
    values = np.asanyarray(on_host(data))
    if values.dtype.kind == "O" and hasattr(data, "isna"):  # pandas's NA is no number.
        values = np.where(data.isna(), None, values)
    if values.dtype.kind in "US":
        levels, codes = np.unique(values.astype(str), return_inverse=True)
    elif values.dtype.kind == "O" and any(isinstance(value, str) for value in values.flat):
        # None, NaN and pandas's NA are missing.
        words = sorted({value for value in values.flat if isinstance(value, str)})
        positions = {word: position for position, word in enumerate(words)}
        levels, codes = np.array(words), np.array([positions.get(own, -1) for own in values.flat])
        if any(isinstance(own, int | float) and own == own for own in values.ravel()[codes < 0]):
            raise InputError(f"{name} mixes words and numbers")
    else:
        return Dense(numbers_of(values, name))
    if values.size != len(values):
        raise InputError(f"{name} holds words, so it must have one value in a row")
    return Dense(codes.astype(np.int32).ravel(), levels.tolist())


def with_levels(labels: Dense, levels: list[str], name: str) -> Dense:
    """The same words or numbers as positions among these levels."""
    words, codes = labels.levels, labels.values
    if words is None:
        numbers, codes = np.unique(labels.values, return_inverse=True)
        words = [str(number) for number in numbers if number == number]  # NaN sorts last.
    if unknown := set(words) - set(levels):
        raise InputError(f'{name}: "{min(unknown)}" is none of the classes of the model')
    return Dense(np.array([*map(levels.index, words), -1], np.int32)[codes], levels)
