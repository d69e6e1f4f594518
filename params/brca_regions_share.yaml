# A regression on real pixels: the share of lymphocytes among the marked cells of a small region
# of a breast cancer. It shares its features with brca_regions. `recap fetch` downloads the files.
cohort:
  name: brca_regions_share
  task: regression
  tcga: brca_regions
  table: data/brca_regions/slides.csv
  columns: {label: lymphocyte_share}
  slides: data/brca_regions/images
  mpp: 0.5  # plain images state no resolution
  annotations: data/brca_regions/cells.csv
  credit: >-
    Images from TCGA, with cells marked by Abousamra et al., ICCV 2021
    (BRCA-M2C, copyright 2022 TopoXLab, BSD-3-Clause).
settings:
  patches: {size: 96}
  encoder: {image: facebook/dinov2-small}
  train:
    models: [linear, mean, abmil]
    steps: 400
    batch_size: 32
    width: 64
    patience: 4
  ablations: {tables: []}
  heatmaps: {model: abmil, marks: [lymphocyte], min_points: 3}
  compute: {workers: 2}
