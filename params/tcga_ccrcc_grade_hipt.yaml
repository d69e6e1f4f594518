# An ordinal task: the grade of TCGA clear cell renal cell carcinoma, from TCGA-CDR.
# HIPT's region features and MiniLM stand in for PLIP. `recap fetch` downloads the files.
cohort:
  name: tcga_ccrcc_grade_hipt
  title: CCRCC grade
  task: ordinal
  order: [G1, G2, G3, G4]
  tcga: rcc
  table: data/tcga/rcc_slides.csv
  clinical: data/clinical/TCGA-CDR-SupplementalTableS1.xlsx
  columns: {label: histological_grade}  # statements of a grade then leave the prompts
  select: {type: KIRC}
  features: data/tcga/rcc_features
  features_are: HIPT's embeddings of 4096 px regions (Chen et al. 2022), not the paper's PLIP patches
  reports: data/tcga/rcc_reports.csv
settings:
  encoder: {text: sentence-transformers/all-MiniLM-L6-v2}
  prompt: {source: morphology}  # few of these reports have a microscopic section
  text: {max_tokens: 48}
  train:
    models: [linear, abmil, recap_plus, text_only]
    steps: 400
    batch_size: 32
    width: 64
    patience: 4
  ablations: {tables: []}
  compute: {workers: 2}
