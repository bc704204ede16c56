"""From the user's columns to the model's inputs."""
