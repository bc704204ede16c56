import json
from pathlib import Path

import numpy as np
import pytest

from polyamp import SpikeSlab, Study, compare
from polyamp.errors import TooLargeError
from polyamp.study import planted
from polyamp.study.cells import build_cells
from polyamp.study.problems.table import Data

MODELS = Path(__file__).parents[2] / "models"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"n_sample": 10}, "'n_sample' is not a key. Did you mean 'n_samples'?"),
        ({"basis": "monomal"}, "basis: 'monomal' is not known. Did you mean 'monomial'?"),
        ({"n_samples": "many"}, "n_samples: must be a valid integer, not 'many'."),
        ({"n_samples": [100, -5]}, "n_samples: must be greater than or equal to 2, not -5."),
        ({"n_samples": []}, "n_samples: the list is empty."),
        ({"n_samples": [9, 9]}, "n_samples: [9, 9] holds a value twice."),
        ({"n_features": True}, "n_features: must be a valid integer, not True."),
        ({"correlation": 1}, "correlation: must be less than 1, not 1."),
        ({"correlation": np.nan}, "correlation: "),
        ({"noise_variance": np.inf}, "noise_variance: must be a finite number"),
        ({"degree": "two"}, "degree: must be a whole number from 1 to 20, or \"auto\", not 'two'."),
        ({"features": "gausian"}, "features: 'gausian' is not known. Did you mean 'gaussian'?"),
        ({"problem": "sinusoid"}, "Did you mean 'sinusoids'?"),
        ({"estimators": ["laso"]}, "estimators: 'laso' is not an estimator. Did you mean 'lasso'?"),
        ({"estimators": []}, "estimators: the list is empty."),
        ({"estimators": [3]}, "3 is not an estimator. Choose from: amp, "),
        ({"estimators": ["amp", "amp"]}, "'amp' comes twice. Give one a 'label'."),
        ({"estimators": [{"damping": 1}]}, "needs a name"),
        ({"estimators": [{"name": "amp", "dampng": 1}]}, "amp: 'dampng' is not a key. Did you"),
        ({"estimators": [{"name": "amp", "damping": 2}]}, "amp: damping: must be less than or"),
        ({"estimators": [{"name": "ep", "prior": "heredty"}]}, "Did you mean 'heredity'?"),
        ({"prior": {"inclusions": {}}}, "prior: 'inclusions' is not a key. Did you mean"),
        ({"prior": {"inclusion": {"cross": 3}}}, "prior: inclusion['cross'] must be a number"),
        ({"prior": {"variance": {"cros": 1}}}, "prior: 'cros' is not a group."),
        ({"n_samples": 9, "measurement_rate": 1}, "Give n_samples or measurement_rate, not both."),
        ({"problem": "sinusoids", "true_degree": 3}, "'true_degree' does not apply where the"),
        ({"table": "a.csv"}, "needs both 'table' and 'target'"),
        ({"table": "a.csv", "target": "y", "n_samples": 9}, "'n_samples' does not apply"),
        ({"table": "a.csv", "target": "y", "realizations": 1}, "at least 2 folds"),
        ({"table": "a.csv", "target": "y", "reader": {"seps": ";"}}, "Did you mean 'sep'?"),
        ({"table": "a.csv", "target": "y", "reader": {"drop": "a"}}, "drop must be a list"),
        ({"realizations": 10**9}, "The limit is 100,000."),
    ],
)
def test_a_mistake_is_named_in_one_line(keys, message):
    with pytest.raises(ValueError, match=r"\A[^\n]*\Z") as error:
        Study(**keys)
    assert message in str(error.value)


@pytest.mark.parametrize(
    "keys",
    [
        {"n_samples": 10**9},
        {"n_features": 1000, "degree": 9},
        {"n_features": 1000, "realizations": 5000},
    ],
)
def test_a_study_past_the_limits_is_refused_before_anything_is_written(keys, tmp_path):
    with pytest.raises(TooLargeError, match="The limit is"):
        compare(Study(**keys), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_wide_table_is_refused_at_a_high_degree_and_not_when_the_degree_is_chosen():
    data = Data(np.zeros((10, 5000)), np.zeros(10), tuple(map(str, range(5000))))
    study = Study(table="a.csv", target="y", degree="auto")
    assert len(build_cells(study, data)) == 5
    with pytest.raises(TooLargeError, match="5,000 features at degree 3"):
        build_cells(study.replace(degree=3), data)


def test_a_prior_for_a_group_that_no_cell_has_is_refused():
    with pytest.raises(ValueError, match=r"degree 2 has no group 'x\^2 y'"):
        build_cells(Study(prior={"inclusion": {"x^2 y": 0.1}}), None)


def test_the_default_study_is_the_file_and_the_papers_problem():
    default, written = Study(), Study.from_file(MODELS / "bayesian.toml")
    assert written.replace(prior={}).as_json() == default.as_json()
    assert default.labels == [
        *("amp", "vamp", "empirical_bayes", "mcmc", "lasso", "least_squares", "oracle")
    ]
    for study in (default, written):
        (cell,) = build_cells(study, None)
        np.testing.assert_array_equal(cell.draw_problem(None).y, planted(seed=(0, 0)).y)


@pytest.mark.parametrize(
    "study",
    [
        Study(),
        Study(problem="sinusoids", measurement_rate=[0.14, 0.28], degree=[2, "auto"]),
        Study(coefficient_df=[2, np.inf], prior={"inclusion": {"cross": 0.1}}),
        Study(estimators=[{"name": "amp", "label": "x", "prior": {"variance": {"cross": 2}}}]),
        Study(table="a.csv", target="y", reader={"drop": ["id"], "sep": ";"}),
    ],
)
def test_the_stored_text_gives_the_study_back(study):
    again = Study(**json.loads(study.as_json()))
    assert again.as_json() == study.as_json()
    assert again.settings == study.settings


def test_python_values_are_accepted():
    prior = SpikeSlab({"cross": 0.5}, {"cross": 2.0})
    study = Study(n_samples=np.array([10, 20]), n_features=range(2, 4), prior=prior)
    assert study.n_cells == 4
    assert build_cells(study, None)[0].draw_problem(None).truth.prior.inclusion["cross"] == 0.5


def test_replace_works_defaults_out_afresh():
    study = Study().replace(table="a.csv", target="y")
    assert (study.problem, study.realizations) == ("table", 5)
    assert "boosting" in study.labels
    assert Study().replace(problem="sinusoids").noise_variance == 1e-4


def test_a_table_is_found_beside_its_study_file(tmp_path):
    (tmp_path / "study.toml").write_text('table = "data/a.csv"\ntarget = "y"\n')
    assert Path(Study.from_file(tmp_path / "study.toml").table) == tmp_path / "data" / "a.csv"


def test_a_broken_file_is_named_with_its_line(tmp_path):
    (tmp_path / "study.toml").write_text("seed = 1\nn_samples = \n")
    with pytest.raises(ValueError, match=r"study\.toml: .*line 2"):
        Study.from_file(tmp_path / "study.toml")
