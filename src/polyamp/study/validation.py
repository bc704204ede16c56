"""Settings that are checked as they are made, with errors of one line."""

import pkgutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WrapValidator

from polyamp.bases import BASES, Basis
from polyamp.errors import suggest_name

_VERBATIM_KEYS = ("table", "estimator", "parameters")  # users' objects, whose types must not change


class Settings(BaseModel):
    """A frozen record whose wrong key or value raises a `ValueError` that names it."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        with _shorten_errors(type(self)):
            super().__init__(**_convert_to_builtin(values))

    def replace(self, **changes: Any) -> Self:
        """A copy with some keys changed, checked like a new one."""
        return type(self)(**{key: getattr(self, key) for key in self.model_fields_set} | changes)


def suggest_or_list(value: object, known: Collection[str]) -> str:
    """A sentence that suggests the nearest of the ``known`` names, or else lists them all."""
    return suggest_name(value, known).strip() or f"Choose from: {', '.join(known)}."


def is_import_path(value: object) -> bool:
    """Whether a value is text for `import_object`, and not a registered name."""
    return isinstance(value, str) and not {".", ":"}.isdisjoint(value)


def import_object(path: str) -> Any:
    """The object at ``package.module.name`` or ``package.module:name``. This runs its module."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"{path!r} can't be imported: {error}.") from None


def require_type(what: str) -> WrapValidator:
    """Replace the complaints of each member of a union with one that says ``what`` is expected."""

    def check_value(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"must be {what}, not {value!r}.") from None

    return WrapValidator(check_value)


def require_one_of(*choices: str | Collection[str], types: Any = ()) -> BeforeValidator:
    """Accept an instance of ``types``, or a name. A registry among ``choices`` is read on use."""

    def check_value(value: Any) -> Any:
        names = [name for part in choices for name in ([part] if isinstance(part, str) else part)]
        if not (isinstance(value, types) or (isinstance(value, str) and value in names)):
            raise ValueError(f"{value!r} is not known. {suggest_or_list(value, names)}")
        return value

    return BeforeValidator(check_value)


def _build_basis(value: Any) -> Any:
    """A table such as ``{name = "fourier", periods = {hour = 24}}`` as a basis object."""
    if not isinstance(value, dict):
        return value
    options = dict(value)
    if (name := options.pop("name", None)) not in list(BASES):
        raise ValueError(f"name={name!r} is not known. {suggest_or_list(name, BASES)}")
    known = [field.name for field in fields(BASES[name]) if field.repr]
    if unknown := sorted(options.keys() - known):
        raise ValueError(f"{unknown[0]!r} is not a key. {suggest_or_list(unknown[0], known)}")
    return BASES[name](**options)


def describe_basis(basis: Basis) -> Any:
    """The table that gives ``basis`` in a study file, or its ``repr`` if there is none."""
    names = [name for name, kind in BASES.items() if kind is type(basis)]
    options = {field.name: getattr(basis, field.name) for field in fields(basis) if field.repr}
    if not names or basis.n_features:
        return repr(basis)
    return {"name": names[0]} | {key: value for key, value in options.items() if value is not None}


Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Power = Annotated[int, Field(ge=1, le=20)]
Degree = Annotated[Power | Literal["auto"], require_type('a whole number from 1 to 20, or "auto"')]
BasisOption = Annotated[Any, require_one_of(BASES, types=Basis), BeforeValidator(_build_basis)]


@contextmanager
def _shorten_errors(model: type[BaseModel]) -> Iterator[None]:
    try:
        yield
    except ValidationError as failure:
        error = failure.errors()[0]
        # A location holds keys, list positions, and the tags of unions, which start with "<".
        key = ".".join(part for part in error["loc"] if isinstance(part, str) and part[:1] != "<")
        if error["type"] == "extra_forbidden":
            message = f"{key!r} is not a key. {suggest_or_list(key, model.model_fields)}"
        elif error["type"] == "value_error":
            message = f"{key + ': ' if key else ''}{error['ctx']['error']}"
        else:
            expected = error["msg"].replace("Input should", "must")
            message = f"{key}: {expected}, not {error['input']!r}."
        raise ValueError(message) from None


def _convert_to_builtin(value: Any) -> Any:
    """NumPy's numbers and any sequence as Python's own, as a TOML file would give them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_convert_to_builtin(item) for item in value]
    if isinstance(value, Mapping):
        return {k: v if k in _VERBATIM_KEYS else _convert_to_builtin(v) for k, v in value.items()}
    return value
