# The patients whom tcga_ccrcc_hospitals.yaml holds out, as a cohort that comes later.
# `recap run` on this file trains that one if need be, and predicts them.
cohort:
  name: tcga_ccrcc_external
  task: survival
  tcga: rcc
  table: data/tcga/rcc_slides.csv
  clinical: data/clinical/TCGA-CDR-SupplementalTableS1.xlsx
  covariates: [age, stage]
  select:
    label: CCRCC
    hospital: {not: [MSKCC, University of Pittsburgh, MD Anderson Cancer Center]}
  features: data/tcga/rcc_features
  features_are: HIPT's embeddings of 4096 px regions (Chen et al. 2022)
  reports: data/tcga/rcc_reports.csv
settings:
  predict: {run: params/tcga_ccrcc_hospitals.yaml}
