"""The files of a comparison: its results, and the reference's draws."""

from pathlib import Path
from typing import Any

import xarray as xr

from polyamp.io.files import PathLike, write_atomically

FORMAT: dict[str, Any] = {"format": "polyamp results", "format_version": 2}
OTHER_MODEL = "other model"
"""In place of a verdict, where the sampled prior and noise are not the estimate's own."""

_CHUNK = 2**17  # numbers in a chunk of draws: one term's can be read without the others'


def save_results(results: xr.Dataset, path: PathLike) -> None:
    """Write the results of `polyamp.compare` as netCDF, all at once or not at all."""
    _write_netcdf(migrate_results(results).assign_attrs(FORMAT), path, _choose_encoding(results))


def load_results(path: PathLike) -> xr.Dataset:
    """Read results into memory, in the current format.

    Raises
    ------
    ValueError
        If the file is damaged, holds something else, or has a newer format.
    """
    Path(path).open("rb").close()  # a missing file gets the system's own error
    try:
        results = xr.load_dataset(path, engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged, or is not a netCDF file.") from error
    if results.attrs.get("format") != FORMAT["format"]:
        raise ValueError(f"{path} does not hold the results of a polyamp comparison.")
    found, known = results.attrs.get("format_version"), FORMAT["format_version"]
    if found not in range(1, known + 1):
        raise ValueError(
            f"{path} has format version {found}, and this polyamp reads up to {known}. "
            "Upgrade polyamp to read it."
        )
    return migrate_results(results)


def migrate_results(results: xr.Dataset) -> xr.Dataset:
    """Results of any earlier format in the current one. No stored value changes.

    Format 1 did not record which verdicts were reached under another model's prior and noise. The
    attribute ``migrated_from`` marks such results.
    """
    if results.attrs.get("format_version") != 1:
        return results
    distance = xr.full_like(results["reference_distance"], float("nan"))
    distance.attrs = {"long_name": "distance D from the posterior mean of another model"}
    return results.assign(cross_model_distance=distance).assign_attrs(FORMAT, migrated_from=1)


def save_posterior(idata: xr.DataTree, path: PathLike, key: str) -> None:
    """Write the reference's draws, compressed, under a key that says which runs they belong to."""
    tree = idata.copy()
    tree.attrs = {**tree.attrs, "study_key": key}
    encoding = {
        node.path: _choose_encoding(node.to_dataset(inherit=False)) for node in tree.subtree
    }
    _write_netcdf(tree, path, encoding)


def read_posterior_key(path: PathLike) -> str | None:
    """The key of saved draws; None if the file is absent, unreadable or not from a comparison."""
    try:
        with xr.open_dataset(path, engine="h5netcdf") as root:
            return root.attrs.get("study_key")
    except OSError, ValueError, KeyError, RuntimeError:
        return None


def _write_netcdf(data: xr.Dataset | xr.DataTree, path: PathLike, encoding: Any) -> None:
    """Serialize in memory first: the HDF5 library segfaults after a failed write to disk."""
    content = data.to_netcdf(engine="h5netcdf", encoding=encoding)
    with write_atomically(path) as temporary:
        temporary.write_bytes(content)


def _choose_encoding(dataset: xr.Dataset) -> dict[Any, dict[str, Any]]:
    """Large arrays here are mostly zeros or NaN, which the fastest level of zlib shrinks well."""
    encoding: dict[Any, dict[str, Any]] = {}
    for name, values in dataset.data_vars.items():
        if values.dtype.kind in "fiu" and values.size > 1000:
            encoding[name] = {"zlib": True, "complevel": 1, "shuffle": False}
            if values.dims == ("chain", "draw", "term"):
                _, draws, term_count = values.shape
                encoding[name]["chunksizes"] = (1, draws, min(term_count, max(_CHUNK // draws, 1)))
    return encoding
