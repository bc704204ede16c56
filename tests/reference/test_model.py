"""The PyMC model and the sampler describe one posterior."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.preprocessing import PolynomialFeatures

from polyamp import AMPRegressor, reference
from polyamp.reference.specification import specify_posterior
from polyamp.sampling.kernels import compute_conditional

UNOPTIMIZED = {"mode": "FAST_COMPILE"}


@pytest.mark.parametrize("prior", ["fixed", "mixture"])
def test_conditionals_match_the_log_density(problem, prior):
    model, X, y = problem(20, 2, 0.5, noise=2.0)
    weight, rng = np.arange(20) % 3 / 2, np.random.default_rng(0)
    if prior == "mixture":
        X[3, 0] = np.nan
        model = AMPRegressor(prior="mixture").fit(X, y, sample_weight=weight)
    built = reference.build_model(model, X, y, sample_weight=weight)
    logp = built.compile_logp(mode="FAST_COMPILE")
    posterior = specify_posterior(model, X, y, weight)
    moments, (weights, variances) = posterior.compute_moments(np.arange(5)), posterior.mixture
    names = [variable.name for variable in built.value_vars]
    component, slab = rng.integers(len(weights), size=5), rng.standard_normal(5) / 3

    for term in range(5):
        # The log density is quadratic in this slab and the intercept, so it integrates exactly.
        logs, means = [], []
        for k in range(len(weights)):

            def compute_logp(u, v, k=k, here=np.arange(5) == term):  # noqa: B008
                values = np.where(here, k, component), np.where(here, u, slab), np.array(float(v))
                return logp(dict(zip(names, values, strict=True)))

            middle = compute_logp(0, 0)
            slope = (
                np.array(
                    [
                        compute_logp(1, 0) - compute_logp(-1, 0),
                        compute_logp(0, 1) - compute_logp(0, -1),
                    ]
                )
                / 2
            )
            uu, vv = 2 * (middle - np.array([compute_logp(1, 0), compute_logp(0, 1)]) + slope)
            uv = compute_logp(1, 0) + compute_logp(0, 1) - compute_logp(1, 1) - middle
            peak = np.linalg.solve([[uu, uv], [uv, vv]], slope)
            logs.append(middle + slope @ peak / 2 - np.log(uu * vv - uv**2) / 2)
            means.append(peak[0] * variances[k, term] ** 0.5)

        others = slab * variances[component, np.arange(5)] ** 0.5 * (np.arange(5) != term)
        score, probability = (
            moments.projection[term] - moments.gram[term] @ others,
            np.empty(len(weights)),
        )
        noise, norm = posterior.observations.noise_variance, moments.gram[term, term]
        mean = compute_conditional(term, norm, score, weights, variances, noise, probability)
        np.testing.assert_allclose(probability, softmax(logs), atol=1e-8)
        assert mean == pytest.approx(softmax(logs) @ means, abs=1e-8)


def test_student_t_hierarchy_and_raw_basis_against_scipy(problem, with_student_t):
    _, X, y = problem(60, 2)
    fit, weight = with_student_t(AMPRegressor(degree=3), X + 4, y), np.arange(60) % 2 + 1
    model = AMPRegressor(weight_type="frequency")
    model.fit_ = fit
    model = reference.build_model(model, X + 4, y, hierarchical=True, sample_weight=weight)
    rng = np.random.default_rng(0)
    point = model.initial_point() | {
        "included": np.ones(9, int),
        "centered_coef_slab__": rng.normal(size=9),
    }
    point |= {"variance_factor_log__": np.full(5, np.log(4)), "noise_variance_log__": np.array(1.0)}
    outputs = model.replace_rvs_by_values(
        [model[n] for n in ("centered_coef", "coef", "intercept")]
    )
    centered, coef, intercept, logp = model.compile_fn(
        [*outputs, model.datalogp],
        inputs=model.value_vars,
        on_unused_input="ignore",
        mode="FAST_COMPILE",
    )(point)

    np.testing.assert_allclose(
        centered, 2 * point["centered_coef_slab__"] * fit.build_mixture().variance[1] ** 0.5
    )
    expand_features = PolynomialFeatures(3, include_bias=False).fit_transform
    mean = point["centered_intercept"] + expand_features(X + 4 - fit.features.origin) @ centered
    np.testing.assert_allclose(intercept + expand_features(X + 4) @ coef, mean, atol=1e-9)
    assert logp == pytest.approx(stats.t.logpdf(y - mean, 3, scale=np.exp(0.5)) @ weight)


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
@pytest.mark.parametrize(
    ("prior", "noise", "hierarchical"),
    [
        ("spike_slab", "gaussian", False),
        ("mixture", "gaussian", True),
        ("heredity", "student_t", True),
    ],
)
def test_pymc_forward_functions_use_the_draws(problem, prior, noise, hierarchical):
    _, X, y = problem(80, 3, noise=0.01)
    X, weight = np.c_[X + np.array([4, 0, -9]), np.ones(80)], 1 + np.arange(80) % 2 * hierarchical
    y[5] += 3 * (noise == "student_t")
    model = AMPRegressor(prior=prior, noise=noise).fit(X, y, weight)
    options = {"hierarchical": hierarchical, "sample_weight": weight}
    idata = reference.sample(model, X, y, 100, 2, tune=100, log_likelihood=True, **options)
    compilation = {"progressbar": False, "compile_kwargs": UNOPTIMIZED if hierarchical else None}
    with reference.build_model(model, X, y, **options):
        replicated = pm.sample_posterior_predictive(
            idata, var_names=["mu", "y"], random_seed=0, **compilation
        )["posterior_predictive"]
        density = pm.compute_log_likelihood(idata, extend_inferencedata=False, **compilation)
    posterior = idata["posterior"]
    design = PolynomialFeatures(include_bias=False).fit_transform(X)
    mean = posterior["coef"].values @ design.T + posterior["intercept"].values[..., None]
    np.testing.assert_allclose(replicated["mu"], mean, atol=1e-8)
    np.testing.assert_allclose(density["y"], idata["log_likelihood"]["y"], atol=1e-6)
    variance = posterior["noise_variance"].values[..., None] if hierarchical else None
    errors = (replicated["y"].values - mean) / np.sqrt(
        variance if hierarchical else model.fit_.noise_variance
    )
    assert stats.kstest(errors.ravel(), stats.t(min(model.fit_.noise_df, 1e9)).cdf).pvalue > 0.001


def test_the_model_never_joins_an_enclosing_one(problem):
    with pm.Model() as outer:
        reference.sample(*problem(20, 2), draws=5, tune=5)
        inner = reference.build_model(*problem(20, 2))
    assert not outer.named_vars
    assert inner.parent is None


def test_stock_samplers_agree(problem):
    model, X, y = problem(15, 2, 0.3, noise=3.0, seed=1)
    with reference.build_model(model, X, y):
        stock = pm.sample(
            2500, tune=500, chains=2, cores=1, random_seed=0, quiet=True, target_accept=0.9
        )
    ours = reference.sample(model, X, y)
    check = reference.validate(reference.posterior_mean(ours)[0], stock)
    assert check.distance < 0.01
    inclusions = (
        stock["posterior"]["included"].mean(("chain", "draw")),
        ours["conditional"]["inclusion"],
    )
    assert np.abs(inclusions[0] - inclusions[1].mean("chain")).max() < 0.05
