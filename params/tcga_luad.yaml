# Overall survival in TCGA lung adenocarcinoma.
# The paper's study, sized for a laptop. It needs the slides (`recap fetch`). The comments give
# the paper's own values, which need a GPU; recap_printed runs only with `train.patches: null`.
cohort:
  name: tcga_luad
  title: NSCLC-LUAD
  collection: tcga
  task: survival
  tcga: nsclc
  table: data/tcga/nsclc_slides.csv
  clinical: data/clinical/TCGA-CDR-SupplementalTableS1.xlsx
  covariates: [age, stage]
  select: {label: LUAD}
  slides: data/tcga/nsclc
  reports: data/tcga/nsclc_reports.csv
settings:
  tissue: {keep_pale: false}  # the paper segments by saturation alone
  patches: {size: 256, mpp: 0.5, budget: 1024}  # the paper: no budget
  encoder: {image: vinid/plip, text: vinid/plip}
  prompt: {source: microscopic}
  folds: {k: 5, group_by: case_id}
  train:
    models:
      [linear, mean, abmil, mi_zero, clam_sb, dsmil, transmil, recap, recap_printed,
       recap_plus, text_only, vision_language, recap_fused, clinical, combined]
    steps: 1500
    patches: 512  # the paper: null
    batch_size: 32  # the paper: 256
    learning_rate: 0.001
    width: 128  # the paper: 512, PLIP's own
    validate_every: 100
    patience: 4
    tolerance: 0.001
  recap: {top_k: 0.7, align_weight: 0.4}
  ablations: {encoders: [paige-ai/Virchow2, MahmoodLab/UNI, vinid/plip]}
