# New synthetic patients for the demo's models: recap predict runs/demo params/demo_new.yaml
cohort:
  name: demo_new
  table: runs/_demo_new_data/slides.csv
  slides: runs/_demo_new_data/slides
  reports: runs/_demo_new_data/reports.csv
  synthetic: {patients: 40, seed: 1}
settings:
  predict: {run: params/demo.yaml}  # a run's folder, or its params file
