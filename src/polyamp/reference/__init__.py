"""The posterior by MCMC or enumeration, and the verdict on a solver's answer.

Nothing here shares inference code with the solvers, or it could not catch their faults.
"""

from polyamp.reference.annotation import annotate, report
from polyamp.reference.building import add_mean_function, build_model, build_step
from polyamp.reference.calibration import Calibration, calibrate
from polyamp.reference.draws import posterior_mean
from polyamp.reference.enumeration import Exact, exact
from polyamp.reference.sampling import sample
from polyamp.reference.verdict import Validation, validate

__all__ = [
    "Calibration",
    "Exact",
    "Validation",
    "add_mean_function",
    "annotate",
    "build_model",
    "build_step",
    "calibrate",
    "exact",
    "posterior_mean",
    "report",
    "sample",
    "validate",
]
