"""The encoder, its heads, and training and judging them. Tensors in, tensors out."""
