# ABMIL on HIPT's ten published splits of TCGA-NSCLC, to set beside its published AUC.
cohort:
  name: tcga_nsclc_hipt_splits
  title: TCGA-NSCLC (HIPT's splits)
  collection: tcga_hipt_splits
  tcga: nsclc
  table: data/tcga/nsclc_slides.csv
  features: data/tcga/nsclc_features
  features_are: HIPT's embeddings of 4096 px regions (Chen et al. 2022)
settings:
  folds: {file: data/tcga/nsclc_hipt_folds.csv}
  train: {models: [abmil], steps: 400, batch_size: 32, width: 64, patience: 4}
  compute: {workers: 2}
