"""A small cube of numbers, and Zarr arrays written from it."""

import numpy as np
import zarr
from zarr import codecs

CUBE = np.random.default_rng(0).normal(size=(23, 5, 7)).astype("f4")
CHUNKS = (6, 2, 4)
BIG = codecs.BytesCodec(endian="big")


def store(values=CUBE, path="a.zarr", **options):
    zarr.create_array(path, data=values, overwrite=True, **{"chunks": CHUNKS} | options)
    return path
