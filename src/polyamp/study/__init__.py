"""Studies: estimators compared over problems, sizes and seeded realizations."""

from polyamp.study.problems import Problem, planted, sinusoids
from polyamp.study.problems.surrogates import SURROGATE_FUNCTIONS, draw_surrogate_problem
from polyamp.study.runner import compare
from polyamp.study.spec import Study
from polyamp.study.summary import summarize

__all__ = [
    "SURROGATE_FUNCTIONS",
    "Problem",
    "Study",
    "compare",
    "draw_surrogate_problem",
    "planted",
    "sinusoids",
    "summarize",
]
