"""The design matrix as a linear operator on blocks of rows."""
