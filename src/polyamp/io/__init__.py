"""Reading tables; saving and loading models and results."""
