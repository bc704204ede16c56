"""A `NonlinearResponse` as a study file writes it: ``{response = "clipping", upper = 2}``."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from polyamp.likelihoods.response import NonlinearResponse
from polyamp.likelihoods.response_functions import RESPONSE_FUNCTIONS
from polyamp.study.validation import suggest_or_list

_LEARNED = "polynomial"


def build_response(value: Any) -> Any:
    """A table as a likelihood, and anything else as it is."""
    if not isinstance(value, dict):
        return value
    options, names = dict(value), [*RESPONSE_FUNCTIONS, _LEARNED]
    if (name := options.pop("response", None)) not in names:
        raise ValueError(f"response={name!r} is not known. {suggest_or_list(name, names)}")
    kind: Any = RESPONSE_FUNCTIONS.get(name)
    known = (
        ["variance", *(field.name for field in fields(kind))] if kind else ["variance", "degree"]
    )
    if unknown := sorted(options.keys() - known):
        raise ValueError(f"{unknown[0]!r} is not a key. {suggest_or_list(unknown[0], known)}")
    variance = options.pop("variance", np.nan)
    return NonlinearResponse(kind and kind(**options), options.get("degree"), variance)


def describe_response(likelihood: NonlinearResponse) -> Any:
    """The table that gives ``likelihood``, or its ``repr`` if there is none."""
    function: Any = likelihood.get_function()
    names = [name for name, kind in RESPONSE_FUNCTIONS.items() if kind is type(function)]
    variance = {} if np.isnan(likelihood.variance) else {"variance": likelihood.variance}
    if likelihood.learn_variance or not (names or likelihood.function is None):
        return repr(likelihood)
    if names:
        return {"response": names[0], **asdict(function), **variance}
    return {"response": _LEARNED, "degree": likelihood.degree, **variance}
