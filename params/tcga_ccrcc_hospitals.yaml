# Overall survival in TCGA clear cell kidney cancer, at three hospitals. To validate it on the rest:
#   recap predict params/tcga_ccrcc_hospitals.yaml params/tcga_ccrcc_external.yaml
# The hospitals were split by size alone: the three largest train, and all others are held out.
# HIPT's region features stand in for PLIP. `recap fetch` downloads the files.
cohort:
  name: tcga_ccrcc_hospitals
  task: survival
  tcga: rcc
  table: data/tcga/rcc_slides.csv
  clinical: data/clinical/TCGA-CDR-SupplementalTableS1.xlsx
  covariates: [age, stage]
  select:
    label: CCRCC
    hospital: [MSKCC, University of Pittsburgh, MD Anderson Cancer Center]
  features: data/tcga/rcc_features
  features_are: HIPT's embeddings of 4096 px regions (Chen et al. 2022)
  reports: data/tcga/rcc_reports.csv
settings:
  prompt: {source: whole}
  train: {models: [linear, clinical, combined]}
