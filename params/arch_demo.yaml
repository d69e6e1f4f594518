# The ARCH track on generated images, with a narrow ResNet-18. The data is synthetic.
cohort:
  name: arch_demo
  task: captioning
  synthetic: {bags: 600, patches: 300}
settings:
  network: {image_px: 128, channels: 8}
  captioner: {width: 64, dropout: 0}
  augment: {min_crop: 0.6, jitter: 0.1, hue: 0.02}
  cpc: {grid: 3}
  pretrain: {steps: 160, steps_for: {mic: 1400}, batch_images: 16, validate_every: 40}
  probe: {steps: 200, width: 64}
  bridge: {params: params/demo.yaml, methods: [mic]}
  dimension:
    sizes: [10, 300, 10000]
    datasets: [stroma, mixtures, glands, bags]
    network: {image_px: 64, channels: 8}
    steps: 200
    learning_rate: 0.005
    batch_images: 16
  compute: {workers: 2}
