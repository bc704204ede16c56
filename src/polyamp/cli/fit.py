"""``polyamp fit``: fit a table and save the model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from polyamp.cli.messages import show_notes
from polyamp.cli.options import NOISE_HELP, reader_options
from polyamp.io.files import check_writable, protect_inputs
from polyamp.io.reading import Reading

if TYPE_CHECKING:
    pass

_MAX_SHOWN_TERMS = 15  # the output fits on one screen


def _parse_degree(_: click.Context, __: click.Parameter, value: str | None) -> int | str | None:
    if value is None or value == "auto":
        return value
    if not value.isdecimal() or int(value) < 1:
        raise click.BadParameter(f"{value!r} is neither a positive integer nor 'auto'.")
    return int(value)


def _parse_periods(_: click.Context, __: click.Parameter, values: tuple[str]) -> dict[str, float]:
    try:
        return {value.rpartition("=")[0]: float(value.rpartition("=")[2]) for value in values}
    except ValueError:
        raise click.BadParameter(f"expected COLUMN=NUMBER, not {' '.join(values)!r}.") from None


# An option that is not given is not passed on, so the defaults are the estimator's own.
@click.command(short_help="Fit a table and save the model.")
@click.argument("table", type=click.Path(path_type=Path))
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="MODEL.nc",
    help="Where to save the model.",
)
@click.option(
    "--report",
    type=click.Path(path_type=Path),
    is_flag=False,
    flag_value="report.html",
    metavar="[PAGE.html]",
    help="Check the fit by MCMC, and write a report; by default report.html.",
)
@click.option("--weight", metavar="COLUMN", help="A column of row weights.")
@click.option(
    "--weight-type", type=click.Choice(["auto", "frequency", "relative"]), help="Default: auto."
)
@click.option(
    "--degree", callback=_parse_degree, metavar="N|auto", help="Of the polynomial; default 2."
)
@click.option("--interaction-only", is_flag=True, help="Products of different columns, no powers.")
@click.option("--basis", metavar="NAME", help="Default: monomial. auto is the most accurate.")
@click.option(
    "--period",
    multiple=True,
    callback=_parse_periods,
    metavar="COLUMN=NUMBER",
    help="Of a cyclic column, with --basis fourier, e.g. hour=24. Repeat for more.",
)
@click.option("--origin", metavar="NAME", help="mean, or zero for raw monomials. Default: auto.")
@click.option("--solver", metavar="NAME", help="Such as amp, ep or mcmc. Default: auto.")
@click.option("--prior", metavar="NAME", help="Such as heredity or mixture. Default: spike_slab.")
@click.option("--noise", metavar="NAME", help=NOISE_HELP)
@click.option("--exposure", metavar="COLUMN", help="For counts: each row's time or size at risk.")
@click.option("--noise-variance", type=float, help="By default it is learned.")
@click.option(
    "--keep-terms",
    multiple=True,
    metavar="TERM",
    help="A term that is never zero, e.g. 'a b'. Repeat for more.",
)
@click.option("--extrapolation", metavar="NAME", help="hold (the default) or polynomial.")
@click.option("--max-iter", type=int, help="By default chosen for the solver.")
@click.option("--tol", type=float, help="By default chosen for the solver.")
@click.option("--damping", type=float, help="By default chosen for the solver.")
@click.option("--random-state", type=int, help="Default: 0.")
@reader_options
def command(
    table: Path,
    target: str,
    out: Path,
    report: Path | None,
    weight: str | None,
    exposure: str | None,
    reading: Reading,
    **options: Any,
) -> None:
    """Fit a sparse polynomial to TABLE (CSV, TSV, Parquet or Excel) and save the model.

    Every column but the target is a feature. Text columns become indicators, identifiers are left
    out, and empty cells are filled in; a note says so each time.
    """
    outputs = [out] if report is None else [out, report]
    protect_inputs(outputs, [table])
    if report is not None and report.resolve() == out.resolve():
        raise click.UsageError("--report and --out name the same file.")
    for path in outputs:
        check_writable(path)
    import numpy as np
    import pandas as pd

    from polyamp.bases import FourierBasis
    from polyamp.classifier import AMPClassifier
    from polyamp.estimators import AMPRegressor
    from polyamp.io.models import save
    from polyamp.io.tables import read_table
    from polyamp.likelihoods import BINARY_LINKS

    if periods := options.pop("period"):
        if options["basis"] != "fourier":
            raise click.UsageError("--period needs --basis fourier.")
        options["basis"] = FourierBasis(periods=periods)
    options["keep_terms"] = list(options["keep_terms"]) or None
    options = {name: value for name, value in options.items() if value is not None}
    model: Any = AMPRegressor(**options)
    try:
        likelihood = model.build_settings().build_likelihood()
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if exposure is not None and not likelihood.supports_exposure:
        raise click.UsageError("--exposure needs --noise poisson or --noise negative_binomial.")
    is_chosen = "noise" in options or "noise_variance" in options
    as_classes = model.noise in BINARY_LINKS if is_chosen else None
    data = read_table(
        table, target, weight=weight, reading=reading, exposure=exposure, as_classes=as_classes
    )
    show_notes(data.notes)
    X, y = pd.DataFrame(data.X, columns=list(data.names), copy=False), data.y
    row_data: dict[str, Any] = {"sample_weight": data.weight}
    if data.classes:
        if report is not None and len(data.classes) > 2:
            raise ValueError(f"--report takes two classes, and the target has {len(data.classes)}.")
        model = AMPClassifier(link=options.pop("noise", "logit"), **options)
        y = np.array(data.classes)[y.astype(int)]
    elif exposure is not None:
        row_data["exposure"] = data.exposure
    model.fit(X, y, **row_data)
    save(model, out, encoding=data.encoding)
    show_notes(model.notes())
    click.echo(_describe_fit(model, len(X), data.encoding.target))
    click.echo(f"\nSaved {out}.")
    if report is not None:
        from polyamp import load, reference

        idata = reference.sample(model, X, y, **row_data)
        click.echo(f"Wrote {reference.report(load(out), idata, report)}.")


def _describe_fit(model: Any, n_rows: int, target: str) -> str:
    from polyamp.preprocessing.encoding.text import format_count

    features = format_count(model.n_features_in_, "feature")
    if not hasattr(model, "fit_"):
        classes = f"{len(model.classes_):,} classes"
        lines = [f"Data:   {format_count(n_rows, 'row')}, {features}, {classes}"]
        if model.basis == "monomial":
            lines += ["", "Each class against the rest:", model.equation(target)]
        return "\n".join(lines)
    convergence = "converged in" if model.converged_ else "coefficients not converged after"
    terms, details = _describe_terms(model, target)
    return "\n".join(
        [
            f"Data:   {format_count(n_rows, 'row')}, {features}",
            f"Terms:  {terms}",
            f"Solver: {model.solver_}, {convergence} {format_count(model.n_iter_, 'iteration')}",
            f"Noise:  {model.likelihood_.format_description()}",
            "",
            *details,
        ]
    )


def _describe_terms(model: Any, target: str) -> tuple[str, list[str]]:
    """A count of the terms, and the lines that show what the model has found."""
    import pandas as pd

    from polyamp.bases import MonomialBasis
    from polyamp.priors import EffectSpikeSlab

    basis = model.fit_.basis
    if isinstance(model.prior_, EffectSpikeSlab):
        effects = model.summary()[["inclusion_probability", "effect_size"]].rename_axis(None)
        effects.columns = ["probability", "size"]
        probable, formats = (effects.probability > 0.5).sum(), ["{:.3f}".format, "{:.4g}".format]
        return f"{len(basis):,} in {len(effects):,} effects, {probable:,} of them probable", [
            "The most probable effects, each with its standard deviation on the training rows:",
            effects.head(_MAX_SHOWN_TERMS).to_string(formatters=formats, col_space=9),
        ]
    if not isinstance(basis, MonomialBasis):
        importance = pd.Series(
            model.feature_importances_, getattr(model, "feature_names_in_", None)
        )
        return f"{len(basis):,} of a {type(basis).__name__}", [
            "The most important features, by their fraction of the fitted function's variance:",
            importance.nlargest(_MAX_SHOWN_TERMS).to_string(float_format="{:.3f}".format),
        ]
    probable = int((model.inclusion_probability_ > 0.5).sum())
    top = model.summary(_MAX_SHOWN_TERMS).iloc[:, 1:4]
    top.columns = ["probability", "coefficient", "std"]
    top = top[top.probability > 0].rename_axis(None)
    formats = ["{:.3f}".format, "{:.4g}".format, "{:.2g}".format]
    return f"{len(basis):,} up to degree {model.degree_}, {probable:,} of them probable", [
        "The most probable terms, each feature measured from its origin in the equation:",
        top.to_string(formatters=formats, col_space=9) if len(top) else "none",
        "",
        model.equation(target),
    ]
