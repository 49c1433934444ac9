"""Rows of data, cut into blocks: in memory, on a device or on Dask."""
