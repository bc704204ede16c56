"""Records as plain JSON plus named arrays, and back. Only classes with a schema are built."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyamp.schema import RecordSchema

type Arrays = dict[str, NDArray[Any]]

_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}
_COLLECTIONS: dict[str, type] = {"list": list, "set": set, "frozenset": frozenset}
# In a file these stand beside no docstring, and `coef` would be taken for the estimator's `coef_`.
_RENAMED = {
    "coef": "centered_coef",
    "coef_std": "centered_coef_std",
    "intercept": "centered_intercept",
    "inclusion": "inclusion_probability",
}


def flatten_record(value: Any, name: str, arrays: Arrays) -> Any:
    """The JSON form of a value. Its arrays go into ``arrays``, named by their path from ``name``.

    A tuple is a JSON list. Whatever else JSON lacks is an object with a ``type``.
    """

    def flatten_items(items: Any) -> dict[str, Any]:
        return {
            key: flatten_record(item, f"{name}_{key}" if name else key, arrays)
            for key, item in items
        }

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return _flatten_array(value, _RENAMED.get(name, name), arrays)
    if isinstance(schema := vars(type(value)).get("schema"), RecordSchema):
        return {
            "type": schema.record_type,
            "value": flatten_items(schema.get_values(value).items()),
        }
    if isinstance(value, Mapping):
        return {"type": "dict", "value": flatten_items(value.items())}
    if isinstance(value, Collection):
        items = sorted(value) if isinstance(value, set | frozenset) else list(value)
        listed = list(flatten_items(enumerate(items)).values())
        kind = type(value).__name__ if type(value) in _COLLECTIONS.values() else "list"
        return listed if isinstance(value, tuple) else {"type": kind, "value": listed}
    if (state := _random_state(value)) is not None:
        return {"type": state[0], "value": flatten_items(state[1].items())}
    advice = ""
    if name.endswith("_function"):
        advice = " A named response can be saved: Saturation, Clipping, Quantization or OneBit."
    raise TypeError(
        f"{name.removeprefix('params_')} is a {type(value).__name__}, which a model file can't "
        f"hold. Only polyamp's own classes are saved, since the file contains no code.{advice}"
    )


def rebuild_record(node: Any, arrays: Arrays) -> Any:
    """The value that `flatten_record` was given."""
    if isinstance(node, list):
        return tuple(rebuild_record(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    kind, value = node["type"], node["value"]
    if kind == "float":
        return float(value)
    if kind == "array":
        stored = np.empty(node["shape"]) if value is None else arrays[value]
        return np.asarray(stored.reshape(node["shape"]), node["dtype"], order=node["order"])
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](rebuild_record(value, arrays))
    parts = {key: rebuild_record(item, arrays) for key, item in value.items()}
    if kind == "dict":
        return parts
    schema = RecordSchema.registry.get(kind)
    return schema.build_record(parts) if schema else _rebuild_random(kind, parts)


def _flatten_array(array: NDArray[Any], name: str, arrays: Arrays) -> dict[str, Any]:
    stored = array.view(np.int8) if array.dtype == bool else array  # netCDF has no booleans
    if array.size:
        name = next((known for known, other in arrays.items() if other is stored), name)
        arrays[name] = stored
    # BLAS rounds differently by rows and by columns, so bit-exact predictions need the order.
    by_columns = array.ndim > 1 and array.strides[0] < array.strides[-1]
    return {
        "type": "array",
        "value": name if array.size else None,
        "dtype": array.dtype.name,
        "shape": array.shape,
        "order": "F" if by_columns else "C",
    }


def _random_state(value: Any) -> tuple[str, Mapping[str, Any]] | None:
    match value:
        case np.random.RandomState():
            return "RandomState", value.get_state(legacy=False)
        case np.random.Generator():
            return "Generator", value.bit_generator.state
        case np.random.BitGenerator():
            return "BitGenerator", value.state
        case np.random.SeedSequence():
            return "SeedSequence", value.state
    return None


def _rebuild_random(kind: str, state: dict[str, Any]) -> Any:
    if kind == "SeedSequence":
        return np.random.SeedSequence(**state)
    bits = _BIT_GENERATORS[state["bit_generator"]]()
    if kind == "RandomState":
        legacy = np.random.RandomState(bits)
        legacy.set_state(state)
        return legacy
    bits.state = state
    return np.random.Generator(bits) if kind == "Generator" else bits
