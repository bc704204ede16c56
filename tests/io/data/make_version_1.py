"""The recipe of the files in version_1/. Run it with the release that wrote format version 1.

Later releases must open those files as they are. Each model has a CSV file of rows, with the
predictions of the estimator before it was saved. For a new format version, copy this recipe.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from polyamp import (
    AMPRegressor,
    Heredity,
    ScaleMixture,
    SoftThreshold,
    SpikeSlab,
    compare,
    reference,
    save,
)
from polyamp.io.tables import read_rows, read_table

OUTPUT_DIRECTORY = Path(__file__).with_name("version_1")
GROUPS = ("linear", "square", "cross")
ATTRIBUTES = [
    "coef_",
    "intercept_",
    "origin_",
    "centered_coef_",
    "centered_intercept_",
    "centered_coef_std_",
    "terms_",
    "inclusion_probability_",
    "noise_variance_",
    "noise_df_",
    "solver_",
    "converged_",
    "n_iter_",
    "degree_",
    "row_weight_",
]
STUDY = """n_features = 3
n_samples = [40, 60]
estimators = ["amp", { name = "mcmc", draws = 100, tune = 100, chains = 2 }, "lasso", "oracle"]
"""


def write_model(name, model, rows, X, encoding=None):
    save(model, OUTPUT_DIRECTORY / f"{name}.nc", encoding=encoding)
    rows = rows.copy()
    rows["prediction"], rows["std"] = model.predict(X, return_std=True)
    rows[["lower", "upper"]] = model.predict_interval(X, level=0.9)
    rows.to_csv(OUTPUT_DIRECTORY / f"{name}.csv", index=False)
    values = {key: np.asarray(getattr(model, key, ())).tolist() for key in ATTRIBUTES}
    values |= {"prior_": repr(model.prior_), "notes": model.notes()}
    values["degree_scores_"] = getattr(model, "degree_scores_", {})
    (OUTPUT_DIRECTORY / f"{name}.json").write_text(json.dumps(values) + "\n")


OUTPUT_DIRECTORY.mkdir(exist_ok=True)
rng = np.random.default_rng(0)
X = rng.normal([0, 5, 0, 0], 1, (120, 4))
y = 1 + X[:, 0] - 2 * (X[:, 1] - 5) * X[:, 2] + rng.normal(0, 0.3, 120)
X_new = np.vstack([0.9 * X[:4] + 0.1 * X[4:8], [np.nan, 5, 0.5, np.nan]])
inclusion, variance = dict.fromkeys(GROUPS, 0.3), dict.fromkeys(GROUPS, 9.0)
fixed = {"prior": SpikeSlab(inclusion, variance | {"intercept": 10}), "noise_variance": 0.09}
parameters = {
    "spike_slab": {},
    "heredity": {"prior": "heredity", "keep_terms": {"x3", "x0 x1"}},
    "mixture": {"prior": "mixture", "interaction_only": True, "degree": 3},
    "student_t": {"noise": "student_t", "degree": "auto", "random_state": None},
    "amp": {"solver": "amp", "random_state": np.random.RandomState(3)},
    "fixed_spike_slab": fixed | {"extrapolation": "polynomial"},
    "fixed_heredity": {"prior": Heredity(inclusion, variance, (1, 2, 1, 0.5))},
    "fixed_mixture": {
        "prior": ScaleMixture(dict.fromkeys(GROUPS, (0.1, 0.2)), {g: [1, 9] for g in GROUPS})
    },
    "soft_threshold": {"prior": SoftThreshold(2.0), "solver": "amp", "degree": 1},
    "learned_prior_as_parameter": {"prior": AMPRegressor().fit(X, y).prior_},
}
for name, options in parameters.items():
    write_model(name, AMPRegressor(**options).fit(X, y), pd.DataFrame(X_new), X_new)

# More terms than rows, with a duplicate and a constant column.
wide = np.column_stack([X, X[:, 0], np.ones(120), rng.normal(size=(120, 6))])[:24]
write_model("wide", AMPRegressor().fit(wide, y[:24]), pd.DataFrame(wide[:5]), wide[:5])

train = pd.DataFrame({"heat": rng.normal(300, 5, 80), "oven": rng.choice(["gas", "wood"], 80)})
train["flour"] = rng.choice(["rye", "spelt", "wheat"], 80)
train["y"] = (train.heat - 300) * (train.oven == "gas") + rng.standard_t(3, 80) / 4
new = pd.DataFrame({"heat": [298, 304.5, None], "oven": ["gas", "wood", "gas"], "flour": "rye"})
with TemporaryDirectory() as directory:
    train.to_csv(f"{directory}/train.csv", index=False)
    new.to_csv(f"{directory}/new.csv", index=False)
    table = read_table(f"{directory}/train.csv", "y")
    encoded = pd.DataFrame(read_rows(f"{directory}/new.csv", table.encoding).X, columns=table.names)
    model = AMPRegressor(prior="heredity", noise="student_t", keep_terms=["heat"])
    model.fit(pd.DataFrame(table.X, columns=table.names), table.y)
    write_model("text_columns", model, new, encoded, table.encoding)

    (OUTPUT_DIRECTORY / "study.toml").write_text(STUDY)
    compare(OUTPUT_DIRECTORY / "study.toml", directory, jobs=1, report=False)
    for name in ("results.nc", "posterior.nc"):
        shutil.copy(Path(directory, name), OUTPUT_DIRECTORY)

# Draws for spike_slab.nc, saved as the manual shows, and the distance that the release found.
model = AMPRegressor().fit(X, y)
draws = reference.sample(model, X, y, draws=300, chains=2, cores=1)
draws.to_netcdf(OUTPUT_DIRECTORY / "draws.nc", engine="h5netcdf")
validation = reference.validate(model, draws)
expected = {"verdict": validation.verdict, "distance": validation.distance}
(OUTPUT_DIRECTORY / "draws.json").write_text(json.dumps(expected) + "\n")
