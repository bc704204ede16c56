import pickle
from dataclasses import dataclass, replace

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from polyamp import AMPClassifier, AMPRegressor, load, save
from polyamp.likelihoods import NonlinearResponse, Sites, StudentT
from polyamp.operators.cluster import ClusterRows
from polyamp.operators.rows import Rows
from polyamp.preprocessing import weights
from polyamp.rowwise import distribute_rows
from polyamp.study import planted


@pytest.mark.parametrize(
    ("problem", "settings"),
    [
        ({}, {"solver": "amp"}),
        ({"n_samples": 70}, {}),
        ({"missing_fraction": 0.02}, {"noise": "student_t"}),
    ],
)
def test_dask_array_gives_the_local_fit(problem, settings):
    problem = planted(**{"n_samples": 400, "n_features": 14} | problem)
    weight = np.arange(len(problem.y)) % 3
    local = AMPRegressor(**settings).fit(problem.X, problem.y, weight)
    X, y = da.from_array(problem.X, chunks=(150, 9)), da.from_array(problem.y, chunks=33)
    spread = AMPRegressor(**settings).fit(X, y, weight)
    assert_allclose(spread.coef_, local.coef_, atol=1e-9)
    assert_allclose(spread.predict(X).compute(), local.predict(problem.X), atol=1e-8)
    assert_allclose(spread.predict_interval(X), local.predict_interval(problem.X), atol=1e-8)


def test_fit_survives_a_killed_worker():
    problem = planted(600, 20)
    settings = {"solver": "amp"}
    local = AMPRegressor(**settings).fit(problem.X, problem.y)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        steps = []

        def kill_a_holder(coef, intercept):
            steps.append(coef)
            if len(steps) == 2:
                holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
                (nanny,) = (w for w in cluster.workers.values() if w.worker_address == holder)
                nanny.process.process._process.kill()

        X = da.from_array(problem.X, chunks=(100, -1))
        spread = AMPRegressor(**settings).fit(X, problem.y, on_iteration=kill_a_holder)
    assert len(steps) > 2
    assert_allclose(spread.coef_, local.coef_, atol=1e-10)


def test_infinite_cell_is_named_and_swamp_declines(rng):
    X = rng.normal(size=(60, 3))
    with pytest.raises(ValueError, match=r"swamp.*Dask"):
        AMPRegressor(solver="swamp").fit(da.from_array(X, chunks=20), X[:, 0])
    X[47, 1] = np.inf
    with pytest.raises(ValueError, match=r"'x1'.*row 47"):
        AMPRegressor().fit(da.from_array(X, chunks=20), X[:, 0])


@pytest.fixture
def gathered_sizes():
    """The pickled size of each result that a computation returns to the client."""
    sizes = []

    def compute_and_record(graph, keys, **options):
        results = dask.get(graph, keys, **options)
        if not persisting:
            sizes.append(len(pickle.dumps(results)))
        return results

    def persist(*collections):
        persisting.append(True)
        try:
            return original(*collections)
        finally:
            persisting.pop()

    persisting, original = [], dask.persist
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler=compute_and_record):
        patch.setattr(dask, "persist", persist)
        yield sizes


def split_rows(values, block_count=2):
    return da.from_array(values, chunks=-(-len(values) // block_count))


def generate_fit_arguments(kind, row_count, rng):
    X, noise = rng.normal(size=(row_count, 2)), rng.normal(size=row_count)
    signal, exposure = 0.5 * X[:, 0] - 0.3 * X[:, 1], rng.uniform(0.5, 2, row_count)
    return {"X": X} | {
        "real": {"y": signal + noise, "sample_weight": exposure},
        "missing": {"y": signal + noise, "X": np.where(rng.random(X.shape) < 0.05, np.nan, X)},
        "outliers": {"y": signal + rng.standard_t(3, row_count)},
        "counts": {"y": rng.poisson(exposure * np.exp(signal + noise / 2)), "exposure": exposure},
        "labels": {"y": np.where(signal + noise > 0, "yes", "no")},
        "saturated": {"y": np.tanh(signal) + 0.3 * noise},
    }[kind]


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("real", AMPRegressor("auto")),
        ("real", AMPRegressor(1, solver="vamp")),
        ("missing", AMPRegressor(1)),
        ("outliers", AMPRegressor(1, noise="student_t")),
        ("counts", AMPRegressor(1, noise="poisson", solver="amp", tol=0.5)),
        ("counts", AMPRegressor(1, noise="negative_binomial")),
        ("labels", AMPClassifier(1, link="probit")),
        ("saturated", AMPRegressor(1, noise=NonlinearResponse(np.tanh, variance=0.09))),
    ],
)
def test_client_receives_no_row_vector(kind, model, rng, gathered_sizes, monkeypatch):
    # Bounded samples shrink to far below the row count.
    monkeypatch.setattr("polyamp.preprocessing.statistics._SAMPLE_ROWS", (50, 50))
    monkeypatch.setattr(weights, "_MAX_SAMPLED_ROWS", 50)
    monkeypatch.setattr("polyamp.fitting.degree.MAX_DEGREE", 2)
    row_count = 1200
    arguments = generate_fit_arguments(kind, row_count, rng)
    expected = model.fit(**arguments).fit_
    actual = model.fit(**{name: split_rows(part) for name, part in arguments.items()}).fit_
    assert 0 < max(gathered_sizes) < 4 * row_count  # half of a float64 vector
    assert_allclose(actual.coef, expected.coef, atol=1e-8)
    assert_allclose(actual.coef_std, expected.coef_std, atol=1e-8)
    assert_allclose(actual.interval_scale, expected.interval_scale, atol=1e-8)


def test_copies_in_other_blocks_are_merged_and_row_weights_stay_distributed(
    rng, tmp_path, monkeypatch
):
    monkeypatch.setattr(weights, "_MAX_SORTED_ROWS", 100)
    X, y = generate_fit_arguments("outliers", 120, rng).values()
    X, y = np.vstack([X, X[:60]]), np.append(y, y[:60])  # the last block holds only copies
    expected = AMPRegressor(1, noise="student_t").fit(X, y)
    model = AMPRegressor(1, noise="student_t").fit(split_rows(X, 3), split_rows(y))
    assert isinstance(model.row_weight_, da.Array)
    assert_allclose(model.row_weight_.compute(), expected.row_weight_, atol=1e-8)
    save(model, tmp_path / "model.nc")
    assert_allclose(load(tmp_path / "model.nc").predict(X), expected.predict(X), atol=1e-8)


def test_intervals_calibrated_on_a_sample_match_those_on_all_rows(rng, monkeypatch):
    monkeypatch.setattr("polyamp.fitting.calibration._MAX_DISTRIBUTED_ROWS", 10_000)
    X, y = generate_fit_arguments("outliers", 30_000, rng).values()
    order = np.argsort(np.abs(y))  # so that no block is representative
    expected = AMPRegressor(1).fit(X, y).predict_interval(X[:1] * 0)
    model = AMPRegressor(1).fit(split_rows(X[order], 3), split_rows(y[order]))
    assert_allclose(model.predict_interval(X[:1] * 0), expected, rtol=0.05)


@dataclass(frozen=True)
class Huber(StudentT):
    def learn_parameters(self, cavity, learn_variance):
        return replace(self, variance=float(np.median((cavity.y - cavity.mean) ** 2) / 0.455))

    def compute_sites(self, cavity):
        error = np.abs(cavity.y - cavity.mean)
        weight = np.where(error < error.std(), 1, error.std() / error)
        return Sites(cavity.y, weight, weight)


def test_likelihood_in_plain_numpy_gives_the_local_fit(rng):
    X, y = generate_fit_arguments("outliers", 200, rng).values()
    expected = AMPRegressor(1, noise=Huber()).fit(X, y)
    model = AMPRegressor(1, noise=Huber()).fit(split_rows(X), split_rows(y))
    assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    assert_allclose(model.row_weight_.compute(), expected.row_weight_, atol=1e-8)


@pytest.mark.parametrize(
    ("model", "name", "value", "message"),
    [
        (AMPRegressor(), "y", np.nan, "missing .* row 47"),
        (AMPClassifier(), "y", np.nan, "missing .* row 47"),
        (AMPRegressor(), "sample_weight", -1, "is -1.0 in row 47"),
        (AMPRegressor(noise="poisson"), "y", 2.5, "row 47 .* not a whole number: 2.5"),
        (AMPRegressor(noise="poisson"), "exposure", 0, "is 0.0 in row 47"),
    ],
)
def test_invalid_value_in_a_dask_vector_is_named(model, name, value, message, rng):
    arguments = {"X": rng.normal(size=(60, 2)), "y": np.arange(60.0) % 2, name: np.ones(60)}
    arguments[name][47] = value
    with pytest.raises(ValueError, match=message):
        model.fit(**{key: split_rows(part, 3) for key, part in arguments.items()})


def test_random_sample_is_that_of_local_rows(rng):
    X, y, count = rng.normal(size=(500, 2)), np.arange(500.0), np.ones(500)
    term_count = 10**6  # gives eight local blocks
    expected = Rows.from_arrays(X, y, count, term_count).draw_random_sample(100)
    vectors = (distribute_rows(vector, split_rows(X, 3)) for vector in (y, count))
    rows = ClusterRows.from_dask(split_rows(X, 3), *vectors, None, term_count)
    assert 50 < len(expected.y) < 150
    assert rows.draw_random_sample(100).y.tolist() == expected.y.tolist()
