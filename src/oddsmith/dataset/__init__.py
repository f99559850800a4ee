"""A table as partitions: in memory, streamed from disk or on a Dask cluster."""
