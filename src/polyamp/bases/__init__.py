"""Which functions of the features a model has. To add a basis, write a file and list it here."""

from polyamp.bases.base import Basis
from polyamp.bases.columns import ColumnBasis
from polyamp.bases.fourier import FourierBasis
from polyamp.bases.kernel import KernelBasis
from polyamp.bases.monomial import MonomialBasis
from polyamp.bases.orthogonal import OrthogonalBasis
from polyamp.bases.spline import SplineBasis

BASES: dict[str, type[Basis]] = {
    "monomial": MonomialBasis,
    "orthogonal": OrthogonalBasis,
    "spline": SplineBasis,
    "fourier": FourierBasis,
    "kernel": KernelBasis,
    "auto": KernelBasis,
}

__all__ = [
    "BASES",
    "Basis",
    "ColumnBasis",
    "FourierBasis",
    "KernelBasis",
    "MonomialBasis",
    "OrthogonalBasis",
    "SplineBasis",
]
