"""Likelihoods. To add one, write a file and list its class here."""

from polyamp.likelihoods.base import Likelihood, RowCavity, Sites
from polyamp.likelihoods.binary import Logit, Probit
from polyamp.likelihoods.counts import NegativeBinomial, Poisson
from polyamp.likelihoods.gaussian import Gaussian
from polyamp.likelihoods.response import NonlinearResponse
from polyamp.likelihoods.response_functions import Clipping, OneBit, Quantization, Saturation
from polyamp.likelihoods.student_t import StudentT

LIKELIHOODS: dict[str, type[Likelihood]] = {
    "gaussian": Gaussian,
    "student_t": StudentT,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "logit": Logit,
    "probit": Probit,
}

BINARY_LINKS = ("logit", "probit")
"""The names in `LIKELIHOODS` whose targets are classes."""

__all__ = [
    "BINARY_LINKS",
    "LIKELIHOODS",
    "Clipping",
    "Gaussian",
    "Likelihood",
    "Logit",
    "NegativeBinomial",
    "NonlinearResponse",
    "OneBit",
    "Poisson",
    "Probit",
    "Quantization",
    "RowCavity",
    "Saturation",
    "Sites",
    "StudentT",
]
