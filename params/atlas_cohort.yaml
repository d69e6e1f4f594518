# Whole slides of many organs at low power, neoplastic or not, without reports.
# It tests masks and whole runs. The task is too hard for 66 slides, and nothing is tuned for it.
cohort:
  name: atlas_cohort
  table: data/atlas_cohort/slides.csv
  slides: data/atlas_cohort/slides
  credit: >-
    Slides from the Pathology Atlas (S. Balci; MIT and CC BY 4.0).
    The labels are model-labelled from its titles.
settings:
  patches: {size: 128, mpp: 8.5}  # the coarsest of the slides, so that none is enlarged
  encoder: {image: facebook/dinov2-small}
  train:
    models: [linear, mean, abmil]
    steps: 400
    batch_size: 32
    width: 64
    patience: 4
  compute: {workers: 2}
