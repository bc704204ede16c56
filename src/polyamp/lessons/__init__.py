"""The lessons on Bayes against L1.

A lesson is two modules of the same name: its computations and charts here, and its text and sliders
in ``text/``. `notebook` turns them into a marimo notebook, and `export` into a static page.
"""

LESSONS = {
    "shrinkage": "One coefficient: the posterior mean against the soft threshold",
    "onsager": "From a matrix to a scalar channel: the Onsager term and state evolution",
    "samples": "How many samples each needs: the impossible, hard and easy regions",
    "mismatch": "When Bayes loses: a wrong prior, correlated features, and the MCMC check",
    "lasso": "LASSO is a posterior mode: the prior, and mode against mean",
}
