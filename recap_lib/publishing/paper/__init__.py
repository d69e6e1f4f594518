"""Step 30: finished runs, joined into the paper's tables and figures. Nothing is trained."""
