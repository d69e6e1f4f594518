"""Questions put to the trained models."""
