"""The steps, each named as `recap run` names it. docs/architecture.md draws their graph.

train = steps.train(study)  # computes what is missing, and writes it into the run's folder
train.show("scores")        # a table or figure of its section of report.html
train.predictions           # ordinary objects inside
"""

from recap_lib.steps.analysis.ablations import ablations
from recap_lib.steps.analysis.archive import archive
from recap_lib.steps.analysis.audit.auditing import audit
from recap_lib.steps.analysis.efficiency import efficiency
from recap_lib.steps.analysis.heatmaps.drawing import heatmaps
from recap_lib.steps.analysis.labels import labels_from_reports
from recap_lib.steps.analysis.predict import predict
from recap_lib.steps.analysis.projection import umap
from recap_lib.steps.analysis.review.reviewing import review
from recap_lib.steps.analysis.screen.screening import screen
from recap_lib.steps.analysis.train import train
from recap_lib.steps.data.embed import embed
from recap_lib.steps.data.fields import fields
from recap_lib.steps.data.folds import cohort
from recap_lib.steps.data.prompts import reports
from recap_lib.steps.data.tissue import tissue

# In the order in which they run. Labels and fields come first, since the folds may need them.
IN_ORDER = [labels_from_reports, fields, cohort, tissue, reports, embed, screen, train]
IN_ORDER += [audit, ablations, efficiency, umap, heatmaps, review, archive, predict]
