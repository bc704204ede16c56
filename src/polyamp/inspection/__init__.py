"""Results to publish: effects, contrasts, credible sets and Sobol indices, and their plots."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
