"""The result of a fit, and what is computed from it: predictions, summaries and equations."""
