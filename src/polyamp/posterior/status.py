"""How a fit ended."""

from enum import StrEnum


class Status(StrEnum):
    """The outcome of a solver's run. The values are stored in model files."""

    CONVERGED = "converged"
    OSCILLATING = "oscillating"
    """Predictions are stable, but more damping did not stop coefficients from oscillating."""
    MAX_ITER = "max_iter"
    """Predictions are stable, but coefficients still changed at the iteration limit."""
    MAX_ROUNDS = "max_rounds"
    """The row weights still changed in the last round of reweighting."""
    NOT_MIXED = "not_mixed"
    """The Gibbs chains still differed when their budget was spent."""
    SIZE_LIMIT = "size_limit"
    ILL_CONDITIONED = "ill_conditioned"
    UNSTABLE = "unstable"
    """Predictions still changed at the iteration limit."""
    DIVERGED = "diverged"

    @property
    def is_usable(self) -> bool:
        """Whether the run gives a fit."""
        return self not in (Status.UNSTABLE, Status.DIVERGED)

    def describe_failure(self, iteration_count: int) -> str:
        """The text of the warning for a usable fit that did not converge."""
        return {
            Status.OSCILLATING: (
                "Predictions converged, but coefficients oscillate between terms that the rows "
                "can't distinguish. Trust the predictions more than any one coefficient."
            ),
            Status.MAX_ITER: (
                f"The solver reached max_iter after {iteration_count} iterations, while "
                "coefficients were still changing. Raise max_iter."
            ),
            Status.MAX_ROUNDS: (
                "The row weights, for the likelihood or for missing values, did not converge. "
                "Predictions are from the last round."
            ),
            Status.NOT_MIXED: (
                "The Gibbs chains did not mix within their budget of operations, because the rows "
                "can't distinguish some terms. Trust predictions more than any one coefficient. "
                "solver='mcmc' has a larger budget than solver='auto'."
            ),
            Status.SIZE_LIMIT: (
                "More terms are probably nonzero than the working set can hold, and the rest are "
                "estimated as zero. Use fewer features or a lower degree."
            ),
            Status.ILL_CONDITIONED: (
                "The terms are too ill-conditioned for this prior in double precision, so the "
                "coefficients are not its posterior mean. Centre the features, lower the degree "
                "or the prior's variance, or use a learned prior."
            ),
        }[self]
