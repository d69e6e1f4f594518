# Real pixels on two cores: are lymphocytes plentiful in a small region of a breast cancer?
# Every cell is marked, so the heatmaps can be scored. `recap fetch` downloads the files.
cohort:
  name: brca_regions
  tcga: brca_regions
  table: data/brca_regions/slides.csv
  slides: data/brca_regions/images
  mpp: 0.5  # plain images state no resolution
  annotations: data/brca_regions/cells.csv
  reports: data/tcga/brca_reports.csv
  credit: >-
    Images from TCGA, with cells marked by Abousamra et al., ICCV 2021
    (BRCA-M2C, copyright 2022 TopoXLab, BSD-3-Clause).
settings:
  patches: {size: 96}
  encoder: {image: facebook/dinov2-small, text: sentence-transformers/all-MiniLM-L6-v2}
  prompt: {source: morphology}  # few of these reports have a microscopic section
  text: {max_tokens: 48}
  train:
    models: [linear, mean, abmil, recap, recap_plus]
    steps: 400
    batch_size: 32
    width: 64
    patience: 4
  ablations: {tables: []}
  heatmaps: {model: abmil, marks: [lymphocyte], min_points: 3}
  compute: {workers: 2}
