"""A table as partitions, whether it is in memory, streamed from disk, or on a Dask cluster."""
