"""Gibbs sampling of a linear model with a Gaussian mixture prior on each term, on plain arrays."""
