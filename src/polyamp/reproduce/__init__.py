"""The pages of ``reports/``, rebuilt from the studies in ``models/``.

A page is a function ``build_NAME(loader)`` in a module of ``pages``. It returns blocks: first a
paragraph on what was measured and a table of what was found, which the index quotes.
"""

#: Each page's module and title, in the order of the index.
PAGES = {
    "table1": ("spectra", "Table I: the largest singular value"),
    "figure1": ("errors", "Figure 1: errors by iteration"),
    "table2": ("errors", "Table II: the sinusoids"),
    "spectrum": ("spectra", "The spectrum of the design"),
    "rates": ("errors", "Test MSE against the measurement rate"),
    "transitions": ("errors", "Phase transitions: how many rows each denoiser needs"),
    "trust": ("calibration", "Where AMP's estimate is the posterior mean"),
    "heredity": ("extensions", "The heredity prior"),
    "mixture": ("extensions", "The mixture prior"),
    "markov": ("extensions", "The Markov prior for ordered features"),
    "degree": ("extensions", "Choosing the degree"),
    "outliers": ("extensions", "Outliers and Student-t noise"),
    "missing": ("extensions", "Missing values"),
    "classes": ("likelihoods", "Two classes: a planted probit model"),
    "counts": ("likelihoods", "Counts: Poisson and negative binomial noise"),
    "response": ("likelihoods", "Measurements through a nonlinearity"),
    "calibration": ("calibration", "Calibration of the MCMC reference"),
    "plugin": ("extensions", "What empirical Bayes's plug-in values cost"),
}
