"""ARCH: pre-training a patch encoder by captioning bags of images, and judging the result."""
