"""A synthetic cohort of pyramidal slide files and reports, with known lesions.

Each slide has two lesions of different architecture. The label is the cell type of the one that
the report describes. In half of the patients the other lesion has the other cell type, so only a
model that follows the report to the right lesion can get those right.
"""

from recap_lib.demo.cohort import generate, is_generated, read_lesions

__all__ = ["generate", "is_generated", "read_lesions"]
