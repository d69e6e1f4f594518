# Generated slides and reports, through real pretrained encoders. The data is synthetic.
cohort:
  name: demo
  task: subtype
  table: runs/_demo_data/slides.csv
  slides: runs/_demo_data/slides
  reports: runs/_demo_data/reports.csv
  annotations: runs/_demo_data/marks.csv
  classes: {clear: [clear cell], oncocytic: [oncocytic]}  # checks the labels against the reports
  synthetic: {patients: 120}  # writes the four paths above; remove it to use your own data
settings:
  encoder: {image: timm/resnet18.a1_in1k, text: sentence-transformers/all-MiniLM-L6-v2}
  train:
    models: [mean, abmil, recap, recap_plus]
    steps: 200
    batch_size: 8
    width: 32
  compute: {workers: 2}
