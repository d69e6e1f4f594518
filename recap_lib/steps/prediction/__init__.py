"""A finished run on new patients."""
