"""Settings and independent truth that all tests share."""

import os

# The tests run in two processes, whose BLAS threads would fight.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import compileall
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from matplotlib.figure import Figure

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Where Python may not cache bytecode, each test's subprocess would compile the package."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(config.rootpath / "src", quiet=2)


@pytest.fixture(autouse=True)
def skip_report_rendering(request, monkeypatch):
    """Only the tests of reports draw the chains and render the figures, which takes seconds."""
    if request.path.parent != Path(__file__).parent / "report":
        monkeypatch.setattr("polyamp.report.page._embed_figure", lambda figure: "")
        monkeypatch.setattr("polyamp.report.chains.plot_traces_and_ranks", lambda *_: Figure())


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def enumerate_posterior():
    """Means, standard deviations and inclusion probabilities, by a sum over all supports."""

    def enumerate_posterior(columns, y, probability, slab, noise):
        columns, y = columns - columns.mean(axis=0), y - y.mean()
        gram, correlation = columns.T @ columns / noise, columns.T @ y / noise
        supports = np.array(list(product([False, True], repeat=len(slab))))
        logs, means, squares = [], np.zeros(supports.shape), np.zeros(supports.shape)
        for row, on in enumerate(supports):
            covariance = np.linalg.inv(gram[np.ix_(on, on)] + np.diag(1 / slab[on]))
            means[row, on] = covariance @ correlation[on]
            squares[row, on] = means[row, on] ** 2 + np.diag(covariance)
            volume = np.linalg.slogdet(covariance)[1] - np.log(slab[on]).sum()
            prior = np.log(np.where(on, probability, 1 - probability) + 1e-300).sum()
            logs.append(prior + (volume + correlation @ means[row]) / 2)
        weight = np.exp(np.array(logs) - max(logs))
        weight /= weight.sum()
        mean = weight @ means
        return mean, np.sqrt(weight @ squares - mean**2), weight @ supports

    return enumerate_posterior
