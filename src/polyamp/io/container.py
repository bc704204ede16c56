"""The netCDF file that holds a model: its layout, version and checksums."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from polyamp.io.files import PathLike, write_atomically
from polyamp.io.migrations import migrate_record
from polyamp.io.records import Arrays

FORMAT = "polyamp model"
FORMAT_VERSION = 2

_HDF5 = b"\x89HDF\r\n\x1a\n"
_SEAL = b"\npolyamp sha256 "
_SEAL_LENGTH = len(_SEAL) + 64

# Each variable's dimensions and long_name. One that is not listed gets dimensions of its own.
_VARIABLES: dict[str, tuple[str, str]] = {
    "centered_coef": ("term", "posterior mean of the coefficient, in x - origin"),
    "centered_coef_std": ("term", "posterior standard deviation of the coefficient"),
    "centered_intercept": ("", "posterior mean of the polynomial at the origin"),
    "inclusion_probability": ("term", "posterior probability that the term is not zero"),
    "noise_variance": ("", "variance of the noise, or its squared scale"),
    "factors": ("term factor", "the term's features, from 0; padded with their number"),
    "kept": ("term", "1 where the term has no spike"),
    "twin": ("term", "first of the terms interchangeable with this one"),
    "features_origin": ("feature", "origin of the polynomial"),
    "features_scale": ("feature", "scale on which the polynomial is evaluated"),
    "features_constant": ("feature", "1 where the feature was constant in training"),
    "features_mean": ("feature", "training mean"),
    "features_covariance": ("covariance_row feature", "training covariance of x / scale"),
    "uncertainty_center": ("term", "centre of the standardised term"),
    "uncertainty_diagonal": ("term", "diagonal part of the posterior covariance"),
    "uncertainty_block": ("block", "terms with a full posterior covariance"),
    "uncertainty_factor": ("rank block", "factor of those terms' posterior covariance"),
    "prior_frame_origin": ("feature", "origin that the learned prior speaks in"),
    "prior_frame_unit": ("term", "factor on the group's slab variance; 0 drops the term"),
    "prior_frame_group": ("term", "the term's group in the prior"),
    "widening": ("level_and_factor level", "interval levels, and the factor on each one's width"),
    "noise_scale": ("prediction_and_factor bin", "predictions, and the factor on the noise there"),
    "contributions_importances": ("feature", "share of the fitted function's variance"),
    "contributions_uncertain_terms": ("uncertain", "most probable terms that are not certain"),
    "contributions_term_correlation": ("uncertain other", "absolute correlation, if 0.5 or more"),
    "support_draws": ("draw_byte term", "1 where the term is nonzero, eight Gibbs draws a byte"),
    "row_weight": ("row", "Student-t weight of the training row"),
    "degree_scores": ("degree_tried score", "degree, leave-one-out MSE, standard error of its gap"),
}


def write_container(
    path: PathLike, record: Any, arrays: Arrays, labels: Mapping[str, Sequence[str]]
) -> None:
    """Write a JSON record, its arrays, and the labels of some dimensions, all at once."""
    text = json.dumps(record, allow_nan=False)
    buffer = BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs.update(
            format=FORMAT,
            format_version=np.int32(FORMAT_VERSION),
            polyamp_version=version("polyamp"),
            record=text,
            checksum=_digest(text, arrays),
        )
        for name, array in arrays.items():
            _add_variable(file, name, array)
        for name, values in labels.items():
            # Labels are for people. The exact names, whatever they hold, are in the record.
            safe = [value.replace("\0", " ").encode(errors="replace").decode() for value in values]
            file.create_variable(name, (name,), h5py.string_dtype(), np.array(safe, dtype=object))
    with write_atomically(path) as temporary, open(temporary, "wb") as out:
        out.write(buffer.getbuffer())
        out.write(_seal(buffer.getbuffer()))


def read_container(path: PathLike) -> tuple[Any, Arrays]:
    """The record and arrays of a model file. Raises ValueError unless it is sound and known."""
    damaged = ValueError(f"{path} is damaged or cut short. Copy it again, or refit the model.")
    with Path(path).open("rb") as source:
        start = source.read(len(_HDF5))
        if start.startswith(b"CDF"):
            raise ValueError(f"{path} is a netCDF file, but not a polyamp model.")
        if start != _HDF5:
            raise ValueError(f"{path} is not a polyamp model, or is damaged: it is not netCDF.")
        data = start + source.read()
    # The HDF5 library can hang or crash on damaged bytes, so they are checked before it sees them.
    # A program that rewrites the file drops the seal, which leaves the checksum of the contents.
    seal = data[-_SEAL_LENGTH:]
    if seal.startswith(_SEAL) and seal != _seal(memoryview(data)[:-_SEAL_LENGTH]):
        raise damaged
    try:
        with h5py.File(BytesIO(data)) as file:  # h5netcdf prints a traceback when it fails here
            is_model = _attribute(file, "format") == FORMAT
            found = float(_attribute(file, "format_version")) if is_model else None
            if found is not None and found <= FORMAT_VERSION:
                arrays = {n: np.asarray(v[...]) for n, v in file.items() if not v.is_scale}
                record, checksum = _attribute(file, "record"), _attribute(file, "checksum")
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise damaged from error
    if found is None:
        raise ValueError(f"{path} is a netCDF file, but not a polyamp model.")
    if found > FORMAT_VERSION:
        raise ValueError(
            f"{path} comes from a newer polyamp: its format version is {found:g}, and this one "
            f"reads up to {FORMAT_VERSION}. Upgrade polyamp to open it."
        )
    if checksum != _digest(record, arrays):
        raise ValueError(f"{path} is damaged or was edited: it does not match its checksum.")
    return migrate_record(json.loads(record), int(found)), arrays


def _attribute(file: h5py.File, name: str) -> str:
    """As text. netCDF libraries differ on whether one value is a scalar, and text is bytes."""
    value = np.ravel(file.attrs.get(name, ""))[0]
    return value.decode() if isinstance(value, bytes) else str(value)


def _add_variable(file: h5netcdf.File, name: str, array: np.ndarray) -> None:
    own = " ".join(f"{name}_{axis}" for axis in range(array.ndim))
    shared, long_name = _VARIABLES.get(name, (own, name.replace("_", " ")))
    dimensions = shared.split()
    for dimension, size in zip(dimensions, array.shape, strict=True):
        if dimension not in file.dimensions:
            file.dimensions[dimension] = size
    packing = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
    variable = file.create_variable(
        name, dimensions, array.dtype, array, **(packing if array.size > 1000 else {})
    )
    variable.attrs["long_name"] = long_name


def _digest(record: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(record.encode())
    for name, array in sorted(arrays.items()):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    return digest.hexdigest()


def _seal(content: memoryview) -> bytes:
    """The last bytes of the file. They lie past the end of the netCDF data, where readers stop."""
    return _SEAL + hashlib.sha256(content).hexdigest().encode()
