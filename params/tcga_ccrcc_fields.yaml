# Overall survival in TCGA clear cell renal cell carcinoma, beside T, N and grade as its reports state them.
# It uses HIPT's region features. `recap fetch` downloads the files.
cohort:
  name: tcga_ccrcc_fields
  title: CCRCC, staged from its reports
  task: survival
  tcga: rcc
  table: data/tcga/rcc_slides.csv
  clinical: data/clinical/TCGA-CDR-SupplementalTableS1.xlsx  # for the follow-up and the age
  covariates: [age, report.t, report.n, report.grade]
  select: {label: CCRCC}
  features: data/tcga/rcc_features
  features_are: HIPT's embeddings of 4096 px regions (Chen et al. 2022)
  reports: data/tcga/rcc_reports.csv
settings:
  prompt: {source: whole}
  train: {models: [linear, clinical, combined]}
