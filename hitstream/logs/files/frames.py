"""Data frames as sources. pandas is never imported, so it need not be installed."""

from typing import Any

import polars as pl

from hitstream.logs.files.records import column_of
from hitstream.logs.files.table import distinct_names


def is_frame(source: Any) -> bool:
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or hasattr(source, "itertuples")


def as_polars(frame: Any) -> pl.DataFrame | pl.LazyFrame:
    """`polars.from_pandas` would need pyarrow, and refuses the mixed columns that pandas allows."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame
    frame = frame.reset_index(drop=not set(frame.index.names) - {None, *frame.columns})
    names = distinct_names(list(map(str, frame.columns)))
    return pl.DataFrame({name: _series(cells) for name, (_, cells) in zip(names, frame.items(), strict=True)})


def _series(cells: Any) -> pl.Series:
    if hasattr(cells.dtype, "tz"):
        cells = cells.dt.tz_convert(None)
    array = cells.to_numpy()
    if array.dtype.kind == "M":
        return pl.Series(array if array.dtype == "M8[ns]" else array.astype("M8[us]"))
    if array.dtype.kind in "iuf" and array.dtype == cells.dtype:
        return pl.Series(array, nan_to_null=True)
    return column_of(cells.astype(object).where(cells.notna(), None).tolist())
