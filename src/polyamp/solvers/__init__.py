"""Solvers: each is a step on a shared state, and one loop runs them all."""
