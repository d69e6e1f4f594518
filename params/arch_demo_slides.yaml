# The few generated slides on which arch_demo.yaml compares its encoders. The data is synthetic.
cohort:
  name: arch_demo_slides
  task: subtype
  table: runs/_arch_demo_slides/slides.csv
  slides: runs/_arch_demo_slides/slides
  reports: runs/_arch_demo_slides/reports.csv
  synthetic: {patients: 32}
settings:
  encoder: {image: timm/resnet18.a1_in1k, text: sentence-transformers/all-MiniLM-L6-v2}
  patches: {budget: 12}
  folds: {k: 3}
  train: {models: [abmil], steps: 100, batch_size: 8, width: 32}
