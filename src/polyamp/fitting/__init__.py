"""The pipeline from validated arrays to a `FitResult`."""
