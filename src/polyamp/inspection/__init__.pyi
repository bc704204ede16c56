from .credible_sets import find_credible_sets as find_credible_sets
from .effects import compute_contrast as compute_contrast
from .effects import compute_effect as compute_effect
from .effects import compute_mean_interval as compute_mean_interval
from .plots import plot_effects as plot_effects
from .sobol import compute_sobol_indices as compute_sobol_indices
