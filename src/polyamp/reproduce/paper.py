"""The values that the paper prints. No other file holds any."""

#: Table I: (rows M, features N) -> (terms L, mean squared top singular value, its prediction).
TABLE_1 = {
    (1000, 10): (66, 4.99, 4.39),
    (1500, 15): (136, 6.72, 6.08),
    (2000, 20): (231, 8.41, 7.77),
    (3000, 20): (231, 8.35, 7.74),
    (3000, 30): (496, 11.84, 11.16),
    (4000, 40): (861, 15.23, 14.54),
    (4500, 50): (1326, 18.63, 17.95),
    (5000, 60): (1891, 22.09, 21.37),
    (5500, 70): (2556, 25.51, 24.79),
    (5000, 80): (3321, 29.06, 28.31),
    (6000, 80): (3321, 28.94, 28.21),
    (8000, 80): (3321, 28.78, 28.07),
    (8000, 90): (4486, 32.26, 31.51),
    (6000, 100): (5151, 35.93, 35.18),
    (8000, 100): (5151, 35.66, 34.96),
}

#: Table II: median test MSE at each measurement rate.
TABLE_2_RATES = (0.14, 0.28, 0.56)
TABLE_2 = {
    "empirical_bayes": (0.0293, 0.0228, 0.0036),
    "lasso": (0.0382, 0.0298, 0.0063),
    "least_squares": (0.041, 0.033, 0.01),
}

#: The text on Figure 1: the iterations that each method needs, and the range we read that as.
FIGURE_1_ITERATIONS = {
    "vamp": ("fewer than 100", 0, 100),
    "swamp": ("a few hundred", 100, 1000),
    "lasso": ("thousands", 1000, float("inf")),
}
