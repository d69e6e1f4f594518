# Overall survival in TCGA clear cell renal cell carcinoma, beside age and stage.
# It uses HIPT's region features, and whole reports. `recap fetch` downloads the files.
cohort:
  name: tcga_ccrcc_hipt
  title: CCRCC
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
  train:
    models: [linear, abmil, text_only, clinical, combined]
    steps: 400
    batch_size: 32
    width: 64
    patience: 4
  ablations: {tables: []}
  compute: {workers: 2}
