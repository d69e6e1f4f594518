"""Where a model's accuracy comes from."""
