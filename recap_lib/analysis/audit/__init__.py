"""Step 06: where a model's accuracy comes from."""
