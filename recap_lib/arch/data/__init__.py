"""Datasets of images with captions, classes or masks, as they lie on disk."""
