"""What a fit keeps of the training features."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from polyamp.arrays import Flags, Floats
from polyamp.schema import RecordSchema

if TYPE_CHECKING:
    from polyamp.operators.rows import Block


@dataclass(frozen=True)
class Features:
    """What is kept of the training features. Arrays have shape (features,) unless said.

    Attributes
    ----------
    names : tuple of str
    origin, scale : arrays
        The model is a polynomial in ``x - origin``, evaluated on ``(x - origin) / scale``.
    constant : boolean array
    mean : array
        In the user's units. High-leverage rows are moved toward it.
    covariance : array of shape (features, features)
        Of ``x / scale``, made safe to invert. With ``mean`` it imputes. With thousands of
        features only its diagonal is kept, with shape (1, features).
    sample : Block or None
        A random sample of the training rows. It is never written to a model file.
    """

    schema = RecordSchema("Features", "names", "origin", "scale", "constant", "mean", "covariance")

    names: tuple[str, ...]
    origin: Floats
    scale: Floats
    constant: Flags
    mean: Floats
    covariance: Floats
    sample: Block | None = field(default=None, compare=False, repr=False)

    def standardize_rows(self, X: Floats) -> Floats:
        """``(x - origin) / scale``."""
        Z = X - self.origin
        Z *= 1 / self.scale
        return Z

    def impute_missing(self, X: Floats) -> Floats:
        """``X`` with each NaN replaced by its conditional mean, given the row's other features."""
        if not np.isnan(X).any():
            return X
        from polyamp.preprocessing import imputation  # Numba is slow to import

        weight = np.ones(len(X))
        return imputation.impute_values(X, self.mean, self.scale, self.covariance, weight)[0]
