"""Finished runs, joined into the paper's tables and figures. Nothing is trained."""
