# TCGA lung cancer: adenocarcinoma or squamous cell carcinoma.
# Real patients on two cores. HIPT's region features and MiniLM stand in for PLIP, so this is
# not a reproduction of the paper. docs/data.md says where the files come from.
cohort:
  name: tcga_nsclc_hipt
  task: subtype
  table: data/tcga/nsclc_slides.csv
  features: data/tcga/nsclc_features
  reports: data/tcga/nsclc_reports.csv
settings:
  encoder: {text: sentence-transformers/all-MiniLM-L6-v2}
  prompt: {source: microscopic}
  text: {max_tokens: 64}
  train:
    models: [mean, abmil, text_only, recap, recap_plus, recap_fused]
    steps: 400
    batch_size: 32
    width: 96
  compute: {workers: 2}
