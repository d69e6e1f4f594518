"""The Python interface: a study, a model's result, and a finished run."""
