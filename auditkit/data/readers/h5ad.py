"""AnnData's .h5ad, read by its own library: the matrix X or a layer, or the samples in `obs`."""

import io
import math
import warnings
from typing import Any

import numpy as np
import polars as pl

from auditkit.data.readers import limits
from auditkit.data.readers.conventions import symbol_and_ensembl_id
from auditkit.data.readers.frames import FrameSheet
from auditkit.data.readers.sheet import Expected, Sheet
from auditkit.errors import InputError, listing

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_EXPORT = "Export the matrix as CSV or Parquet, with the samples' ids and the features' names."
_SECOND_NAMES = ("gene_ids", "gene_id", "ensembl_id", "gene_symbols", "feature_name", "gene_name")


def open_h5ad(content: bytes, expected: Expected) -> Sheet:
    try:
        import anndata.io
        import h5py
    except ImportError:
        raise InputError(
            'It is an HDF5 file. To read AnnData (.h5ad), install auditkit with "[h5ad]". '
            f"Other HDF5 files are not read. {_EXPORT}"
        ) from None
    try:
        with h5py.File(io.BytesIO(content)) as file, warnings.catch_warnings(action="ignore"):
            if not all(name in file and "_index" in file[name].attrs for name in ("obs", "var")):
                raise InputError(f"It is an HDF5 file, but not AnnData 0.7 or later. {_EXPORT}")
            file.visititems(_refuse_outside_data)
            samples = _as_table(anndata.io.read_elem(_within_limits(file["obs"])), "sample")
            if expected.wants_samples:
                return FrameSheet(samples, expected, of_samples=True)
            matrix, features = map(anndata.io.read_elem, _choose(file, expected.sheet))
            return _matrix_sheet(samples[:, 0], _as_table(features, "name"), matrix, expected)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # h5py and anndata raise many kinds for a damaged file
        raise InputError(
            f"It is an HDF5 file that is cut short or damaged ({str(error)[:100]}). Get it again."
        ) from None


def _choose(file: Any, layer: str | None) -> tuple[Any, Any]:
    """A matrix, and the table of its features."""
    places = {"X": ("X", "var"), "raw": ("raw/X", "raw/var")}
    places |= {name: (f"layers/{name}", "var") for name in file.get("layers", ())}
    places = {name: place for name, place in places.items() if place[0] in file}
    if (name := layer or "X") not in places:
        raise InputError(
            f'It has no matrix "{name}". Its matrices are: {listing(places, 20)}. '
            'Name one after the file, as in "data.h5ad#counts".'
        )
    matrix, features = (_within_limits(file[path]) for path in places[name])
    return matrix, features


def _within_limits(element: Any) -> Any:
    """A sparse or compressed array can be far larger than its file."""
    shape = element.attrs.get("shape", getattr(element, "shape", ()))
    limits.refuse_past(math.prod(map(int, shape)), limits.MATRIX_CELLS, "values")
    for part in element.values() if hasattr(element, "values") else ():
        _within_limits(part)
    return element


def _refuse_outside_data(name: str, element: Any) -> None:
    if getattr(element, "external", None) or getattr(element, "is_virtual", False):
        raise InputError(f'Its "{name}" lies in another file, which would not be sealed. {_EXPORT}')


def _as_table(frame: Any, index: str) -> pl.DataFrame:
    """A pandas frame as text, with its index first."""
    index = frame.index.name or index
    columns = {f"{index} (index)" if index in frame else index: frame.index.to_series()}
    return pl.DataFrame(
        pl.Series(str(name), column.astype("string").fillna("").to_list(), pl.String)
        for name, column in (columns | dict(frame.items())).items()
    )


def _matrix_sheet(ids: pl.Series, features: pl.DataFrame, matrix: Any, expected: Expected) -> Sheet:
    labels = features[:, 0]
    if second := next((name for name in _SECOND_NAMES if name in features.columns), None):
        labels = symbol_and_ensembl_id(labels, features[second].replace("", None))
    values = matrix.toarray(order="F") if hasattr(matrix, "toarray") else matrix
    if values.shape != (len(ids), len(labels)):
        raise ValueError("its matrix does not fit its samples and features")
    frame = pl.from_numpy(np.asfortranarray(values, dtype=np.float64), orient="row")
    sheet = FrameSheet(frame.insert_column(0, ids.rename("")), expected)
    # Set afterwards, as a frame cannot have a name twice and AnnData can.
    sheet.header, sheet.has_samples = ["sample", *labels.str.strip_chars()], True
    return sheet
