"""The library behind the ReCAP notebooks. Start at `recap_lib.steps` and `recap_lib.plots`."""

__version__ = "0.1.0"
