# TCGA renal cell carcinoma: clear cell, papillary or chromophobe.
# The paper's own settings. It needs the slides (docs/data.md) and, in practice, a GPU.
cohort:
  name: tcga_rcc
  task: subtype
  table: data/tcga/rcc_slides.csv
  slides: data/tcga/rcc
  reports: data/tcga/rcc_reports.csv
  redact: [oncocytoma]
settings:
  patches: {size: 256, mpp: 0.5}
  encoder: {image: vinid/plip, text: vinid/plip}
  prompt: {source: microscopic}
  folds: {k: 5, group_by: case_id}
  train:
    models: [mean, abmil, recap]
    steps: 1500
    batch_size: 256
    learning_rate: 0.001
    width: 512  # PLIP's own, so that tokens are compared as they are
  recap: {top_k: 0.7, align_weight: 0.4}
