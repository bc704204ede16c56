"""Problems to compare estimators on: generated ones, and the folds of a table."""

from polyamp.study.problems.base import Problem, Truth
from polyamp.study.problems.polynomial import default_prior, planted
from polyamp.study.problems.table import select_fold
from polyamp.study.problems.waves import sinusoids

__all__ = ["Problem", "Truth", "default_prior", "planted", "select_fold", "sinusoids"]
