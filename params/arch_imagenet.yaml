# ARCH at a lab's scale: the encoder starts from ImageNet's weights. docs/arch.md describes the data.
cohort:
  name: arch_imagenet
  task: captioning
  captions:
    atlas: {path: data/captions/pathology_atlas, columns: {caption: title, bag: case, group: case}}
    atlas_tiles:
      path: data/atlas_cohort/slides.csv
      slides: data/atlas_cohort/slides
      columns: {caption: title}
    openstax: data/captions/openstax_histology
  classes:
    pcam: data/patches/pcam
    lc25000_lung: data/patches/lc25000_lung
    polito_colorectal: data/patches/polito_colorectal
  credit: >
    Data: Pathology Atlas (Balci, MIT and CC BY 4.0), OpenStax Anatomy and Physiology (CC BY 3.0),
    PatchCamelyon (Veeling et al.), LC25000 (Borkowski et al.), Politecnico di Torino, and
    BRCA-M2C (Abousamra et al., BSD-3-Clause).
settings:
  tiles: {size: 128, mpp: 4}  # these slides are scans at 4 to 8.5 mpp
  network: {image_px: 128, precision: bf16}
  captioner: {width: 128, vocabulary: 1000}
  augment: {min_crop: 0.3, jitter: 0.15, hue: 0.03, noise: 0.1}
  start: {encoder: timm/resnet18.a1_in1k, frozen_steps: 30, rate: 0.2, shares: [0.25, 0.5]}
  pretrain:
    methods: [mtl, mtl_mic]
    seeds: 3
    steps: 130
    validate_every: 130
    batch_images: 16
    learning_rate: 0.003
  probe: {steps: 400, width: 128}
  bridge: {params: params/brca_regions.yaml}
  dimension:
    sizes: [10, 100, 1000, 10000]
    datasets: [pcam, lc25000_lung, polito_colorectal]
    network: {image_px: 64, channels: 16}
    wraps: all
    steps: 300
  compute: {workers: 2}
