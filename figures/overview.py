"""The README's picture: python figures/overview.py

ABMIL's evidence on overlapping patches of a held-out region. Of the regions that are rich in
lymphocytes, it is the one in which they lie most apart from the tumour cells, by the marks alone.
"""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from PIL import Image
from scipy.spatial import KDTree

import recap_lib as rl
from recap_lib.encoders.image import load_image_encoder
from recap_lib.encoders.weights import locate
from recap_lib.plots.style import panels
from recap_lib.plots.tissue import scale_bar

STRIDE, FEWEST_CELLS = 16, 60


def apart(cells: pd.DataFrame) -> float:
    """The median distance from a tumour cell to the nearest lymphocyte."""
    kinds = [cells.loc[cells["cell"] == kind, ["x", "y"]] for kind in ("lymphocyte", "epithelial")]
    enough = min(map(len, kinds)) >= FEWEST_CELLS
    return float(np.median(KDTree(kinds[0]).query(kinds[1])[0])) if enough else 0


study = rl.open_study("params/brca_regions.yaml", {"compute.workers": 1})
cells, rich = pd.read_csv(study.cohort.annotations), study.slides.query("label == 'rich'")
slide = rich.loc[rich["slide_id"].map(cells.groupby("slide_id").apply(apart)).idxmax()]
(file,) = study.folder.parents[1].glob(f"{study.cohort.slides}/{slide['slide_id']}.*")
image, side = np.array(Image.open(file).convert("RGB")), study.settings.patches.size

ys, xs = (np.arange(0, length - side + 1, STRIDE) for length in image.shape[:2])
patches = np.stack([image[y : y + side, x : x + side] for y, x in product(ys, xs)])
encode = load_image_encoder(locate(study.settings.encoder.image))
features = np.concatenate([encode(part) for part in np.array_split(patches, len(ys))])
result = rl.cross_validate(study, "abmil")
logits = result.model(result.fold_of(slide["case_id"]))(
    [rl.Bag.of(f[None]) for f in features]
).logits
chances = logits.softmax(1)[:, study.task.classes.index("rich")].detach().numpy()

total, count = np.zeros((2, *image.shape[:2]))
for (y, x), chance in zip(product(ys, xs), chances, strict=True):
    weight = np.outer(*[np.hanning(side + 2)[1:-1]] * 2)
    total[y : y + side, x : x + side] += weight * chance
    count[y : y + side, x : x + side] += weight
evidence = total / np.where(count > 0, count, np.nan)

figure, (plain, found, marked) = panels(3, 3.4, 3.9)
for axes, title in zip(
    (plain, found, marked),
    ("Breast cancer", "The model's evidence for lymphocytes", "Marked lymphocytes"),
    strict=True,
):
    axes.imshow(image)
    axes.set_title(title)
    axes.set_axis_off()
scale_bar(plain, image.shape[1], study.cohort.mpp)
tint = ListedColormap([(0.95, 0.9, 0.1, alpha) for alpha in np.linspace(0, 0.7, 64) ** 2 / 0.7])
shown = found.imshow(evidence, cmap=tint, vmin=0, vmax=1)
found.contour(evidence, [0.5], colors="#F0E442", linewidths=1.5)
bar = found.inset_axes((0.1, -0.06, 0.8, 0.03), facecolor="#8d5a9e")
figure.colorbar(shown, bar, orientation="horizontal", label="Chance of 'rich', from a patch alone")
own = cells[(cells["slide_id"] == slide["slide_id"]) & (cells["cell"] == "lymphocyte")]
marked.scatter(own["x"], own["y"], s=14, c="#F0E442", edgecolors="black", linewidths=0.4)
figure.savefig("figures/overview.jpg", dpi=150, pil_kwargs={"quality": 88})
