"""The figures of ``docs/bayes-and-l1.md``: ``python -m polyamp.lessons.figures docs/figures``."""

from pathlib import Path

import click

from polyamp.io.files import PathLike, write_atomically
from polyamp.lessons import lasso, mismatch, onsager, samples, shrinkage
from polyamp.lessons.charts import Chart, draw_chart
from polyamp.report import style


def write_figures(output_directory: PathLike) -> list[Path]:
    """Write the lessons' main figures as ``lesson-*.png``, and return their paths."""
    channel = shrinkage.Channel()
    amp, naive = onsager.run_pair(1440, 0)
    sparse, dense = (lasso.plot_errors(lasso.SparseRegression(each)) for each in (0.05, 1))
    figures = {
        "denoisers": shrinkage.plot_denoisers(channel, channel.best_threshold),
        "risk": shrinkage.plot_risk(channel),
        "onsager": onsager.plot_noise(4, naive, amp),
        "staircase": onsager.plot_staircase(amp),
        "race": samples.plot_comparison(samples.DenoiserComparison()),
        "transitions": samples.plot_transitions(),
        "prior": mismatch.plot_wrong_prior(mismatch.WrongPrior()),
        "correlation": mismatch.plot_correlated(mismatch.fit_correlated(0.9, 0)),
        "mode": lasso.plot_posterior(1.5, 0.5),
        "causes": Chart(sparse.description, [*sparse.panels, *dense.panels]),
    }
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    paths = [Path(output_directory, f"lesson-{name}.png") for name in figures]
    for path, chart in zip(paths, figures.values(), strict=True):
        with write_atomically(path) as temporary:
            temporary.write_bytes(style.render_figure(draw_chart(chart), dpi=90))
    return paths


@click.command()
@click.argument("output_directory", type=click.Path(file_okay=False))
def _main(output_directory: str) -> None:
    """Write the lessons' main figures to OUTPUT_DIRECTORY."""
    for path in write_figures(output_directory):
        click.echo(path)


if __name__ == "__main__":
    _main()
