# All of TCGA as one archive to search: `recap fetch` this file, then `recap run FILE archive`.
# The labels are TCGA-OT's 46 classes. They score the search, and teach it nothing.
cohort:
  name: tcga_archive
  tcga: archive
  table: data/tcga/archive_slides.csv
  features: data/tcga/archive_features
  features_are: HIPT's embeddings of 4096 px regions (Chen et al. 2022)
  reports: data/tcga/archive_reports.csv
settings:
  train: {models: [linear, archive]}
  folds: {group_by: hospital}
