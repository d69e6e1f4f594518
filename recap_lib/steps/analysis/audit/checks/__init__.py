"""Each file here holds one `CHECK`: its rows, what predicts them, and its findings."""
