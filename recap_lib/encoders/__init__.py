"""Frozen image and text encoders, by hub name or folder."""
