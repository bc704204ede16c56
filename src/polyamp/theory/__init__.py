"""What theory predicts: state evolution, the least possible error, phase transitions, spectra."""

from polyamp.theory.channel import Risk, risk, tune_threshold
from polyamp.theory.design import evolve_on_design
from polyamp.theory.evolution import Evolution, amp_map, best_threshold, state_evolution
from polyamp.theory.marchenko_pastur import MarchenkoPastur
from polyamp.theory.replica import ReplicaPrediction, predict_mmse
from polyamp.theory.spectrum import design_spectrum, predicted_top_eigenvalue, top_eigenvalue
from polyamp.theory.transitions import critical_rate, critical_samples

__all__ = [
    "Evolution",
    "MarchenkoPastur",
    "ReplicaPrediction",
    "Risk",
    "amp_map",
    "best_threshold",
    "critical_rate",
    "critical_samples",
    "design_spectrum",
    "evolve_on_design",
    "predict_mmse",
    "predicted_top_eigenvalue",
    "risk",
    "state_evolution",
    "top_eigenvalue",
    "tune_threshold",
]
