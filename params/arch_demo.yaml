# The ARCH track on generated images, with a narrow ResNet-18. The data is synthetic.
# Only MIC trains long enough to learn much, so this shows the steps and does not rank the methods.
cohort:
  name: arch_demo
  task: captioning
  synthetic: {bags: 600, patches: 120}
settings:
  network: {image_px: 128, channels: 8}
  captioner: {width: 64, dropout: 0}
  augment: {min_crop: 0.6, jitter: 0.1, hue: 0.02, noise: 0.1, jpeg: 0.1}
  cpc: {grid: 3}
  pretrain: {steps: 30, steps_for: {mic: 520}, batch_images: 16, validate_every: 10, patience: 30}
  probe: {steps: 100, width: 64, dropouts: [0.25]}
  bridge: {methods: [mic]}  # add `params: params/demo.yaml` to compare the encoders on its slides
  dimension:
    sizes: [10, 300, 10000]
    datasets: [stroma, mixtures, glands]
    network: {image_px: 64, channels: 8}
    steps: 100
    learning_rate: 0.005
    batch_images: 16
  compute: {workers: 2}
