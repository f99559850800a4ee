"""The ways that one table can reach `fit`."""

import dask.dataframe as dd
import pytest

import oddsmith as od

every_route = pytest.mark.parametrize("route", ["frame", "parquet", "streamed", "folder", "dask"])


def fit_by(route, frame, folder, target, **options):
    """Fit to a pandas frame: as it is, from Parquet in memory or streamed, in three files, or on Dask."""
    if route == "frame":
        return od.fit(frame, target, **options)
    if route == "dask":
        return od.fit(dd.from_pandas(frame, npartitions=3, sort=False), target, **options)
    if route == "folder":
        (path := folder / "parts").mkdir(exist_ok=True)
        for part in range(3):
            frame.iloc[part::3].to_parquet(path / f"{part}.parquet")
    else:
        frame.to_parquet(path := folder / "table.parquet")
    return od.fit(path, target, stream=route != "parquet", **options)


def estimates(model):
    return dict(model.coefficients("wald").select("term", "estimate").rows())
