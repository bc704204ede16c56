"""Priors on the coefficients. To add one, write a file and list its class here."""

from polyamp.priors.base import Prior
from polyamp.priors.decay import Decay
from polyamp.priors.effects import EffectSpikeSlab
from polyamp.priors.heredity import Heredity
from polyamp.priors.laplace import Laplace
from polyamp.priors.markov import Markov
from polyamp.priors.metadata import PriorScaling, TermMetadata
from polyamp.priors.mixture import Mixture
from polyamp.priors.scale_mixture import ScaleMixture
from polyamp.priors.soft_threshold import SoftThreshold
from polyamp.priors.spike_slab import SpikeSlab

LEARNED_PRIORS: dict[str, type[Prior]] = {
    "spike_slab": SpikeSlab,
    "heredity": Heredity,
    "mixture": ScaleMixture,
    "laplace": Laplace,
    "decay": Decay,
    "markov": Markov,
}

__all__ = [
    "LEARNED_PRIORS",
    "Decay",
    "EffectSpikeSlab",
    "Heredity",
    "Laplace",
    "Markov",
    "Mixture",
    "Prior",
    "PriorScaling",
    "ScaleMixture",
    "SoftThreshold",
    "SpikeSlab",
    "TermMetadata",
]
