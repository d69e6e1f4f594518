# The demo's generated patients as a prognosis study, with two hospitals held out.
cohort:
  name: demo_survival
  task: survival
  table: runs/_demo_data/slides.csv
  slides: runs/_demo_data/slides
  reports: runs/_demo_data/reports.csv
  covariates: [age, sex]
  synthetic: {patients: 120}
settings:
  encoder: {image: timm/resnet18.a1_in1k, text: sentence-transformers/all-MiniLM-L6-v2}
  folds: {holdout: {hospital: [Central, Harbour]}}
  train: {models: [linear, clinical, combined]}
