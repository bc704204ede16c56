"""Saving a fitted model as netCDF, and loading it again."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from polyamp.arrays import is_dask
from polyamp.io import container
from polyamp.io.files import PathLike
from polyamp.io.records import Arrays, flatten_record, rebuild_record
from polyamp.posterior.contributions import get_contributions
from polyamp.posterior.result import FitResult
from polyamp.preprocessing.encoding.records import Encoding

if TYPE_CHECKING:
    from polyamp.base_estimator import AMPEstimator

_MOST_LABELS = 20_000  # netCDF can't compress strings, and names would outweigh the numbers


@dataclass(frozen=True)
class Saved:
    """What a model file holds.

    Attributes
    ----------
    fit : FitResult
    params : dict
        The estimator's parameters.
    named : bool
        Whether the training columns had names.
    encoding : Encoding or None
        How the columns of a table or a data frame became features.
    classes : tuple
        A classifier's labels, and empty for a regressor.
    other_fits : tuple of FitResult
        With several targets, or over two classes, ``fit`` is the first and these are the rest.
    """

    fit: FitResult
    params: dict[str, Any]
    named: bool
    encoding: Encoding | None = None
    classes: tuple[Any, ...] = ()
    other_fits: tuple[FitResult, ...] = ()


def save(model: AMPEstimator, path: PathLike, *, encoding: Encoding | None = None) -> None:
    """Write a fitted model as netCDF, all at once or not at all.

    Parameters
    ----------
    model : AMPRegressor or AMPClassifier
    path : path
    encoding : Encoding, optional
        From `polyamp.io.tables.read_table`, so that ``polyamp predict`` reads tables the same way.
        By default the model's ``encoding_``.
    """
    from sklearn.utils.validation import check_is_fitted

    from polyamp.base_estimator import AMPEstimator

    if not isinstance(model, AMPEstimator):
        kind = type(model).__name__
        raise TypeError(f"save(model, path) takes an AMPRegressor or AMPClassifier, not a {kind}.")
    check_is_fitted(model)
    encoding = encoding or model.encoding_
    named = hasattr(model, "feature_names_in_")
    # Row weights on a cluster may not fit in this process, and are gone once the cluster closes.
    fit, *others = (
        replace(fit, row_weight=np.zeros(0)) if is_dask(fit.row_weight) else fit
        for fit in model.get_fits()
    )
    classes = tuple(model.classes_.tolist()) if hasattr(model, "classes_") else ()
    params = model.get_params(deep=False)
    write_saved(Saved(fit, params, named, encoding, classes, tuple(others)), path)


def load(path: PathLike) -> Any:
    """Read a saved `AMPRegressor` or `AMPClassifier`. It predicts exactly what the fitted one did.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or comes from a newer polyamp.
    """
    saved = read_saved(path)
    from polyamp.classifier import AMPClassifier
    from polyamp.estimators import AMPRegressor

    if saved.classes:
        classifier = AMPClassifier.from_fit(saved.fit, saved.params, saved.named, saved.encoding)
        return classifier.set_class_fits(np.array(saved.classes), [saved.fit, *saved.other_fits])
    regressor = AMPRegressor.from_fit(saved.fit, saved.params, saved.named, saved.encoding)
    return regressor.set_target_fits([saved.fit, *saved.other_fits])


def write_saved(saved: Saved, path: PathLike) -> None:
    """Write a model file from its contents."""
    fit = saved.fit
    for each in (fit, *saved.other_fits):
        get_contributions(each)  # they need training rows, which the file does not hold
    if saved.encoding is not None:
        count = sum(len(column.features) for column in saved.encoding.columns)
        if count != fit.basis.n_features:
            raise ValueError(
                f"The encoding gives {count} features, and the model has {fit.basis.n_features}."
            )
    # With these, other programs can evaluate the polynomial without reading the record.
    arrays: Arrays = {
        "factors": fit.basis.factors.astype(np.int32),
        "centered_intercept": np.asarray(fit.intercept),
        "noise_variance": np.asarray(fit.noise_variance),
    }
    record = {
        name: flatten_record(part, "" if name == "fit" else name, arrays)
        for name, part in vars(saved).items()
    }
    labels = {"feature": list(fit.features.names)}
    if len(fit.basis) <= _MOST_LABELS:
        labels["term"] = fit.basis.get_term_names(fit.features.names)
    container.write_container(path, record, arrays, labels)


def read_saved(path: PathLike) -> Saved:
    """Read a model file's contents, without importing scikit-learn. Raises as `load` does."""
    record, arrays = container.read_container(path)
    try:
        return Saved(**{name: rebuild_record(part, arrays) for name, part in record.items()})
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"{path} holds something that this polyamp does not know ({error}). "
            "It may come from a newer version."
        ) from error
