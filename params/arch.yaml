# The ARCH paper's settings, for the full data and a GPU. They have not been run. Every setting
# that is not given here has the paper's value. docs/arch.md says how to lay the data out.
cohort:
  name: arch
  task: captioning
  collection: arch_paper
  captions:
    ARCH: [data/arch/books_set.zip, data/arch/pubmed_set.zip]
    MS-COCO:
      path: data/coco/annotations/captions_train2017.json
      images: data/coco/train2017
      pretrain: false
  classes:  # Table 1, in its order
    breast: data/patches/breast                # Litjens et al. 2018, 2 classes
    colon: data/patches/colon                  # Kather et al. 2019 (PLoS Medicine), 9
    lung: data/patches/lung                    # Alsubaie et al. 2018, 6
    lymphoma: data/patches/lymphoma            # Janowczyk and Madabhushi 2016, 3
    meningioma: data/patches/meningioma        # Qureshi et al., 4
    head_and_neck: data/patches/head_and_neck  # Shaban et al., 3
    ovary: data/patches/ovary                  # Köbel et al. 2010, 5
    msi: data/patches/msi                      # Kather et al. 2019 (Nature Medicine), 2
    tissue_types: data/patches/tissue_types    # Hosseini et al. 2019, 22 labels, as a table
    gleason: data/patches/gleason              # Arvaniti et al. 2018, 5
    mitosis: data/patches/mitosis              # Veta et al., with Janowczyk's and Roux's, 2
    atypia: data/patches/atypia                # Roux et al., 2
    CIFAR-10: {path: data/cifar10, pretrain: false}
    CIFAR-100: {path: data/cifar100, pretrain: false}
  masks:
    nuclei: data/masks/nuclei                  # Gamper et al. 2019
    epithelium: data/masks/epithelium          # Janowczyk and Madabhushi 2016
    nerves_and_vessels: data/masks/nerves      # Fraz et al. 2019
    glands: data/masks/glands                  # Awan et al. 2017
    Cityscapes: data/masks/cityscapes
  credit: "Captions: ARCH (Gamper and Rajpoot, CC BY-NC-SA 4.0)."
settings:
  panels: {journals: [pathology, histochemistry, histology, histopathology]}
  network: {image_px: 224, channels: 64}
  # VirTex's 30 tokens cut most captions of several panels. Raise it to keep them whole.
  captioner: {width: 512, layers: 1, vocabulary: 10000, max_tokens: 30}
  pretrain:
    methods: [ss, mtl, mic, mtl_mic]
    batch_images: 32
    learning_rate: 0.001
    patience: 10
  dimension:
    datasets: [
      breast, colon, lung, lymphoma, meningioma, head_and_neck, ovary, CIFAR-10, CIFAR-100,
      nuclei, epithelium, nerves_and_vessels, glands, Cityscapes, ARCH, MS-COCO,
    ]
