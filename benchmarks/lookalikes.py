"""How often twins and mixed encoders are found, and how often wrongly. It needs the real data.

Another encoder is HIPT's features under a random rotation, which keeps their width and length.
"""

import io
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from recap_lib.encoders.image import load_image_encoder
from recap_lib.encoders.weights import locate
from recap_lib.stats.familiarity import Sketch
from recap_lib.stats.signature import Signature, of_another_encoder
from recap_lib.stats.twins import near_twins

ORGANS, DRAWS = ("rcc", "nsclc", "brca"), 20
CORNERS = [(x, y, x + 224, y + 224) for x in (0, 224) for y in (0, 224)]


def twins(bags: list[np.ndarray]) -> set[tuple[int, ...]]:
    return {tuple(sorted(pair)) for pair in near_twins([*map(Sketch.of, bags)], bags.__getitem__)}


def saved_again() -> None:
    encode = load_image_encoder(locate("timm/resnet18.a1_in1k"))

    def bag(image: Image.Image, quality: int = 0) -> np.ndarray:
        if quality:
            image.save(again := io.BytesIO(), "JPEG", quality=quality)
            image = Image.open(again)
        return encode(np.stack([image.crop(box) for box in CORNERS]))

    images = [*map(Image.open, sorted(Path("data/brca_regions/images").glob("*.jpg")))]
    bags = [*map(bag, images)]
    for quality in (95, 75, 60):
        pairs = twins(bags + [bag(image, quality) for image in images[:30]])
        right = sum(b - a == len(bags) for a, b in pairs)
        print(f"Quality {quality}: {right} of 30 copies found, and {len(pairs) - right} wrongly")


def encoders() -> None:
    files = [sorted(Path(f"data/tcga/{organ}_features").glob("*.pt")) for organ in ORGANS]
    bags = [[torch.load(file).float().numpy() for file in organ] for organ in files]
    cases = [file.name[:12] for organ in files for file in organ]
    pairs = twins([bag for organ in bags for bag in organ])
    wrong = sum(cases[a] != cases[b] for a, b in pairs)
    print(f"Twins of two patients in {len(cases)} slides: {wrong}")
    random = np.random.default_rng(0)
    for size, others in ((30, 7), (30, 30), (200, 20), (200, 200)):
        counts = np.zeros(4, int)
        for _ in range(DRAWS):
            first, second = (bags[i] for i in random.permutation(3)[:2])
            ours = [Sketch.of(first[i]) for i in random.permutation(len(first))[:size]]
            theirs = [second[i] for i in random.permutation(len(second))[:others]]
            rotation = np.linalg.qr(random.normal(size=(192, 192)))[0]
            same, other = (
                [Sketch.of(bag @ by) for bag in theirs] for by in (np.eye(192), rotation)
            )
            run = Signature.of(ours)
            counts[:2] += [bool(of_another_encoder(ours + new)) for new in (other, same)]
            counts[2:] += [2 * sum(map(run.is_foreign, new)) > others for new in (other, same)]
        print(
            f"{size} slides and {others} of another organ, of {DRAWS} draws: a mixed cohort stops "
            f"{counts[0]}, an unmixed one {counts[1]}; predict refuses {counts[2]} and {counts[3]}"
        )


if __name__ == "__main__":
    saved_again()
    encoders()
