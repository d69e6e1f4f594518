# Which mutations can a colorectal slide tell, and does BRAF's add to the covariates at other
# hospitals? `recap run FILE screen train review`. docs/clinical.md says where the files come from.
cohort:
  name: tcga_crc_braf
  table: data/archive/slides.csv
  clinical: [data/archive/mutations.csv, data/clinical/TCGA-CDR-SupplementalTableS1.xlsx]
  columns: {label: BRAF}
  select: {project: [COAD, READ]}
  covariates: [age, sex, stage]
  features: data/archive/features
  features_are: HIPT's embeddings of 4096 px regions (Chen et al. 2022)
settings:
  screen: {labels: [BRAF, KRAS, NRAS, PIK3CA, APC, TP53, PTEN, ARID1A]}
  folds: {holdout: {hospital: [Christiana Healthcare, MSKCC, Greater Poland Cancer Center]}}
  train: {models: [linear, abmil]}
  display: {linear: Linear, BRAF: BRAF status}
