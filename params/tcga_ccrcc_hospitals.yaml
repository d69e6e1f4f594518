# Overall survival in TCGA clear cell kidney cancer: `recap run FILE train review`.
# The hospitals were split by size alone: the three largest train, and all others are held out.
# HIPT's region features stand in for PLIP. `recap fetch` downloads the files.
cohort:
  name: tcga_ccrcc_hospitals
  task: survival
  tcga: rcc
  table: data/tcga/rcc_slides.csv
  clinical: data/clinical/TCGA-CDR-SupplementalTableS1.xlsx
  covariates: [age, stage]
  select: {label: CCRCC}
  features: data/tcga/rcc_features
  features_are: HIPT's embeddings of 4096 px regions (Chen et al. 2022)
  reports: data/tcga/rcc_reports.csv
settings:
  prompt: {source: whole}
  folds:
    holdout:
      hospital: {not: [MSKCC, University of Pittsburgh, MD Anderson Cancer Center]}
  train: {models: [linear, clinical, combined]}
