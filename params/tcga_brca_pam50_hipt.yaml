# Rare classes: the five PAM50 subtypes of TCGA breast cancer, from STAMP's clinical table.
# HIPT's region features stand in for PLIP. `recap fetch` downloads all but that table.
cohort:
  name: tcga_brca_pam50_hipt
  tcga: brca
  table: data/tcga/brca_slides.csv
  clinical: data/clinical/stamp_TCGA-BRCA-DX_CLINI.xlsx
  columns: {label: BRCA_Subtype_PAM50}
  features: data/tcga/brca_features
  features_are: HIPT's embeddings of 4096 px regions (Chen et al. 2022), not the paper's PLIP patches
settings:
  train:
    models: [linear, abmil]
    balance: true
    steps: 400
    batch_size: 32
    width: 64
    patience: 4
  threshold: {positive: Basal, sensitivity: 0.95}
  compute: {workers: 2}
