"""Describes xarray's and zarr's objects to the core, which has them read what it needs."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from ._data import Lazy, is_instance, numbers_of, time_type_of
from ._errors import InputError, warn


def is_dataset(data: Any) -> bool:
    return is_instance(data, "xarray", "Dataset")


def _is_stored(data: Any) -> bool:
    return is_instance(data, "zarr", "Array") or is_instance(data, "dask.array", "Array")


def check_is_one(data: Any) -> None:
    """Refuses collections of variables, which NumPy would load and stack as rows."""
    if is_instance(data, "zarr", "Group"):
        raise InputError("give a Zarr group by its path, or as xarray.open_zarr(group.store)")
    if is_instance(data, "xarray", "DataTree"):
        raise InputError('give one node of a DataTree, as tree["name"].to_dataset()')
    if isinstance(data, list | tuple) and data:
        first = data[0]
        if _is_stored(first) or is_dataset(first) or is_instance(first, "xarray", "DataArray"):
            raise InputError(
                "X is a list of arrays; give xarray.merge(arrays) for several variables in each "
                "batch, or xarray.concat(arrays, dimension) to join their rows"
            )


def _dimensions_of(array: Any) -> tuple[str, ...]:
    names = getattr(array, "dims", ())
    if is_instance(array, "zarr", "Array"):
        names = getattr(array.metadata, "dimension_names", None)
        names = names or array.attrs.get("_ARRAY_DIMENSIONS", ())
    return () if None in names or len(names) != array.ndim else tuple(map(str, names))


def _check_is_unpacked(array: Any) -> None:
    """zarr gives the stored numbers, where a path and xarray decode them."""
    if not is_instance(array, "zarr", "Array"):
        return
    marks = ["scale_factor", "add_offset", *["_FillValue", "missing_value"] * _holds(array, "iu")]
    if used := [name for name in marks if name in array.attrs]:
        raise InputError(
            f"the array has {used[0]}, which zarr does not apply; give its path, or its variable "
            "of xarray.open_zarr, or else numpy.asarray(array) for the stored numbers"
        )


def _chunks_of(array: Any) -> tuple[int, ...]:
    """The shape of what is decoded together, or none if any box costs only its own size."""
    if chunks := getattr(array, "chunks", None):
        return tuple(max(1, int(np.max(sizes))) for sizes in chunks)
    if not is_instance(array, "xarray", "Variable"):
        return ()
    stored = {} if _is_loaded(array) else array.encoding.get("preferred_chunks") or {}
    return tuple(int(np.max(stored.get(name, 1))) for name in array.dims) if stored else ()


def _is_loaded(variable: Any) -> bool:
    """xarray has no public way to ask. A wrong no would cost only time."""
    return bool(getattr(variable, "_in_memory", False))


def _lazy(array: Any, is_coordinate: bool = False) -> Lazy:
    dtype, time_type = np.dtype(array.dtype).newbyteorder("="), time_type_of(array.dtype)

    def read(first: list[int], extents: list[int]) -> Any:
        box = tuple(slice(start, start + own) for start, own in zip(first, extents, strict=True))
        return np.ascontiguousarray(array[box], dtype).view(np.int64 if time_type else dtype)

    _check_is_unpacked(array)
    return Lazy(
        read,
        "int64" if time_type else dtype.name,
        time_type,
        tuple(array.shape),
        _chunks_of(array),
        _dimensions_of(array),
        is_coordinate,
    )


def _holds(array: Any, kinds: str) -> bool:
    dtype = array.dtype
    return isinstance(dtype, np.dtype) and dtype.kind in kinds and dtype.itemsize <= 8


def lazy_rows_of(data: Any) -> Lazy | None:
    """None unless the data is an array of numbers that still lies in its store."""
    if is_instance(data, "xarray", "DataArray") and not _is_loaded(data.variable):
        data = data.variable
    elif not _is_stored(data):
        return None
    return _lazy(data) if _holds(data, "biuf") else None


def _chosen(dataset: Any, names: list[str], windowed: Iterable[str]) -> list[Hashable]:
    if not names:
        windowed = set(windowed)
        own = [name for name, array in dataset.data_vars.items() if windowed & set(array.dims)]
        return own or list(dataset.data_vars)
    known = {str(name): name for name in dataset.variables}
    if unknown := [name for name in names if name not in known]:
        have = ", ".join(map(str, dataset.data_vars))
        raise InputError(f'variables: the data has no variable "{unknown[0]}"; it has {have}')
    return [known[name] for name in names]


def variables_of(data: Any, names: list[str], windowed: Iterable[str]) -> dict[str, Lazy]:
    """Those of a cube, and then their coordinates.

    An array without a name is "x", or "values" if that names one of its dimensions.
    """
    if is_instance(data, "xarray", "DataArray"):
        taken = {None, *data.coords, *data.dims}
        data = data.to_dataset(name=next(n for n in (data.name, "x", "values") if n not in taken))
    if not is_dataset(data):
        if names:
            raise InputError("variables chooses among those of a Zarr group or an xarray Dataset")
        is_stored = _is_stored(data) and _holds(data, "biufmM")
        return {"x": _lazy(data if is_stored else numbers_of(data, "X"))}
    chosen = _chosen(data, names, windowed)
    variables = {}
    for name in [*chosen, *(own for own in data[chosen].coords if own not in chosen)]:
        array = data.variables[name]
        if _holds(array, "biufmM"):
            variables[str(name)] = _lazy(array, is_coordinate=name not in chosen)
        elif str(name) in names:
            raise InputError(f'"{name}" holds {array.dtype}, but numbers or times are needed')
        else:
            hint = "; decode_times=False keeps it" if "calendar" in array.encoding else ""
            warn(f'"{name}" holds {array.dtype}, so the batches leave it out{hint}')
    if all(own.is_coordinate for own in variables.values()):
        raise InputError("the Dataset has no variable of numbers or times")
    return variables
