"""Pixels: opening a slide, finding its tissue and cutting patches at a physical resolution."""
