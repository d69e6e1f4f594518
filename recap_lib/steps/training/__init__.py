"""Cross-validation: the fits, their scores, and what a finished run keeps."""
