"""`recap fetch`: TCGA's slides, reports and outcomes, and HIPT's labels and features."""

from recap_lib.fetch.cohort import Options, fetch

__all__ = ["Options", "fetch"]
