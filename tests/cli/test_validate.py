import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from polyamp import AMPRegressor, save
from polyamp.cli import main


@pytest.fixture
def table(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    heat, oven = rng.normal(180, 10, 200), rng.choice(["gas", "wood"], 200)
    weight = rng.choice([0.1, 3.0], 200)
    rise = 0.05 * heat + (oven == "wood") + rng.normal(0, 0.2, 200)
    frame = pd.DataFrame({"rise": rise, "heat": heat, "oven": oven, "w": weight})
    frame.to_csv("bread.csv", index=False)
    return frame


def run_command(line):
    return CliRunner().invoke(main, line.split())


def test_the_target_and_the_weights_are_those_of_the_fit(table, tmp_path):
    assert run_command("fit bread.csv --target rise --weight w --out bread.nc").exit_code == 0
    result = run_command("validate bread.nc bread.csv --out check.html")
    assert " agrees with MCMC" in result.stdout, result.output
    assert " agrees with MCMC" in (tmp_path / "check.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("named", [False, True])
def test_a_model_from_python_needs_its_target(table, monkeypatch, named):
    monkeypatch.setattr("polyamp.reference.report", lambda model, idata, path: path)
    X = table[["heat", "oven"]] if named else np.c_[table.heat, table.w]
    table.drop(columns="w" if named else "oven").to_csv("bread.csv", index=False)
    save(AMPRegressor().fit(X, table.rise.to_numpy()), "bread.nc")
    assert "pass --target" in run_command("validate bread.nc bread.csv").stderr
    result = run_command("validate bread.nc bread.csv --target rise")
    assert " agrees with MCMC" in result.stdout, result.output
    assert run_command("validate bread.nc bread.csv --target rise --out bread.csv").exit_code == 1


@pytest.mark.parametrize("options", ["--target oven", "--target n --noise poisson --exposure w"])
def test_classes_and_exposures_are_read_as_in_the_fit(table, rng, monkeypatch, options):
    monkeypatch.setattr("polyamp.reference.report", lambda model, idata, path: path)
    table["n"] = rng.poisson(table.w * np.exp((table.heat - 170) / 20))
    table.assign(rise=table.rise + rng.normal(size=200)).to_csv("bread.csv", index=False)
    assert run_command(f"fit bread.csv {options} --degree 1 --out bread.nc").exit_code == 0
    result = run_command("validate bread.nc bread.csv --chains 2")
    assert " agrees with MCMC" in result.stdout, result.output
