"""The reference's effective draws a second, against those of the textbook PyMC model."""

import arviz as az
import numpy as np
import pymc as pm
from common import time_call
from sklearn.preprocessing import PolynomialFeatures

from polyamp import AMPRegressor, reference
from polyamp.study import planted


def build_true_model(problem, **options):
    truth = problem.truth
    return AMPRegressor(prior=truth.prior, noise_variance=truth.noise_variance, **options)


def sample_textbook(problem, draws):
    """Indicators times Gaussian slabs, by BinaryGibbsMetropolis and NUTS."""
    truth = problem.truth
    weight, variance = truth.prior.get_group_mixture(truth.basis.group_names)
    design = PolynomialFeatures(include_bias=False).fit_transform(problem.X)
    with pm.Model():
        included = pm.Bernoulli("included", weight[1, truth.basis.group])
        slab = pm.Normal("slab", sigma=variance[1, truth.basis.group] ** 0.5)
        coef = pm.Deterministic("coef", included * slab)
        intercept = pm.Normal("intercept", sigma=truth.prior.intercept_variance**0.5)
        pm.Normal("y", intercept + design @ coef, truth.noise_variance**0.5, observed=problem.y)
        return pm.sample(
            draws, tune=draws, chains=4, random_seed=0, quiet=True, compute_convergence_checks=False
        )


def sample_reference(problem, draws):
    return reference.sample(build_true_model(problem), problem.X, problem.y, draws)


def measure_ess(sampler, problem):
    """The least ESS of the terms with inclusion above 0.05, and the seconds that it took."""
    sampler(problem, 10)  # compiles
    idata, seconds = time_call(sampler, problem, 1000)
    coef = idata["posterior"]["coef"].values
    return az.ess(coef[..., np.mean(coef != 0, axis=(0, 1)) > 0.05]).min(), seconds


def compare_with_textbook():
    # The textbook model's ESS varies widely with the data, so one problem says little.
    print("| N = 20, M = 240 | Least ESS | Seconds | Textbook's | Seconds | Ratio of rates |")
    print("|" + " --- |" * 6)
    ratios = []
    for seed in range(5):
        problem = planted(n_samples=240, n_features=20, seed=seed)
        ours, theirs = (
            measure_ess(sampler, problem) for sampler in (sample_reference, sample_textbook)
        )
        ratios.append(ours[0] / ours[1] / (theirs[0] / theirs[1]))
        cells = " | ".join(f"{ess:,.0f} | {seconds:.2f}" for ess, seconds in (ours, theirs))
        print(f"| seed {seed} | {cells} | {ratios[-1]:,.0f} |", flush=True)
    print(f"\nThe median ratio of effective draws a second is {np.median(ratios):,.0f}.\n")


if __name__ == "__main__":
    compare_with_textbook()
