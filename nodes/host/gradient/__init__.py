"""A right gradient from a model that was built for inference."""
