"""The PyMC model, whole or as a part of the user's own. PyMC loads on first use."""

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from polyamp.reference.specification import specify_posterior

if TYPE_CHECKING:
    import pymc as pm


def build_model(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    hierarchical: bool = False,
    sample_weight: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
) -> pm.Model:
    """The PyMC model of the posterior that `sample` draws from, with the mean function ``mu``.

    The parameters are those of `sample`.
    """
    from polyamp.reference.model import build_pymc_model

    return build_pymc_model(specify_posterior(model, X, y, sample_weight, hierarchical, exposure))


def add_mean_function(model: Any, X: ArrayLike, y: ArrayLike, *, hierarchical: bool = False) -> Any:
    """Add a model's terms and their prior to the enclosing ``pm.Model``, with no likelihood.

    Parameters
    ----------
    model, X, hierarchical
        As in `sample`. Every row is kept, and the noise is left to the caller.
    y : array-like
        Used only to centre forward draws of an intercept whose prior is flat.

    Returns
    -------
    TensorVariable
        ``mu``, the mean function at each row of ``X``.
    """
    import pymc as pm

    from polyamp.reference.model import add_terms

    specification = specify_posterior(model, X, y, None, hierarchical, weight_type="frequency")
    pm.modelcontext(None).add_coords(specification.get_coords())
    return add_terms(specification, specification.observations.noise_variance)


def build_step(mean: Any) -> Any:
    """The Gibbs step for ``pm.sample(step=...)``, which gives other variables to its own samplers.

    Parameters
    ----------
    mean : TensorVariable
        From `add_mean_function`, or ``build_model(...)["mu"]``. The enclosing model must be
        complete, with ``mean`` plus any offset as the mean of one observed Normal or StudentT.
    """
    import pymc as pm

    from polyamp.reference.step import GibbsStep

    return GibbsStep(mean=mean, model=pm.modelcontext(None).root)
