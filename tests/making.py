"""Small inputs for tests: slides, an encoder, and a cohort of features."""

import string

import cv2
import h5py
import numpy as np
import pandas as pd
import tifffile
from matplotlib.backends.backend_agg import FigureCanvasAgg
from sklearn.metrics import roc_auc_score

GLASS, PINK = (243, 243, 243), (220, 130, 180)


def tissue_image(width=1536, height=1024, box=(256, 256, 1280, 768)):
    """Glass with a rectangle of smoothly mottled tissue."""
    mottle = np.random.default_rng(0).normal(0, 14, (height // 32 + 1, width // 32 + 1, 3))
    stained = np.clip(cv2.resize(mottle, (width, height)) + PINK, 0, 255)
    image = np.full((height, width, 3), GLASS, np.uint8)
    left, top, right, bottom = box
    image[top:bottom, left:right] = stained[top:bottom, left:right]
    return image


def write_slide(path, image, mpp=0.5, levels=(1, 4)):
    """An Aperio-style pyramid. Its objective power is always 20, whatever `mpp` says."""
    description = "Aperio test|AppMag = 20" + (f"|MPP = {mpp}" if mpp else "")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        for step in levels:
            size = image.shape[1] // step, image.shape[0] // step
            level = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
            tiff.write(
                level, tile=(256, 256), compression="jpeg", description=description, metadata=None
            )
    return path


def corrupt_tile(path, tile, page=0):
    with tifffile.TiffFile(path) as tiff:
        tiff_page = tiff.pages[page]
        offset, length = tiff_page.dataoffsets[tile], tiff_page.databytecounts[tile]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(length))


def save_tiny_clip(folder, seed=0):
    """A CLIP model laid out as PLIP is, with every width different so that a mix-up shows."""
    import torch
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPTokenizer

    letters = list(string.ascii_lowercase + string.digits + string.punctuation)
    pieces = [
        *letters,
        *(f"{letter}</w>" for letter in letters),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    CLIPTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}, merges=[]).save_pretrained(
        folder
    )
    CLIPImageProcessor().save_pretrained(folder)
    tower = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    text = {"hidden_size": 20, "vocab_size": len(pieces), "bos_token_id": 0, "eos_token_id": 2}
    torch.manual_seed(seed)
    config = CLIPConfig(
        text_config=tower | text,
        vision_config=tower | {"hidden_size": 28, "image_size": 224, "patch_size": 32},
        projection_dim=12,
    )
    CLIPModel(config).save_pretrained(folder)
    return folder


# The patients that `write_feature_cohort` writes by default, and training enough to part them.
IDS = [f"{i:03d}" for i in range(30)]
QUICK = {"steps": 20, "batch_size": 8, "width": 8, "learning_rate": 0.02}


def write_feature_cohort(folder, patients=30, classes=("a1", "b2")):
    """Bags that tell their class plainly. Returns the `cohort` mapping."""
    random = np.random.default_rng(0)
    (folder / "features").mkdir(parents=True)
    rows = []
    for number in range(patients):
        label = number % len(classes)
        features = random.normal(size=(random.integers(1, 9), 8))
        features[:, label] += 6
        with h5py.File(folder / "features" / f"{number:03d}.1.h5", "w") as file:
            file["features"] = features.astype("f4")
        rows.append((f"{number:03d}.1", f"{number:03d}", classes[label], 40 + number % 7))
    pd.DataFrame(rows, columns=["slide_id", "case_id", "label", "age"]).to_csv(
        folder / "slides.csv", index=False
    )
    return {
        "name": "study",
        "table": str(folder / "slides.csv"),
        "features": str(folder / "features"),
    }


def stored(folder, kind):
    """The store's files of one kind, with when each was written."""
    files = (folder / "runs" / "_store" / kind).glob("*/[!.]*")
    return {file.name: file.stat().st_mtime_ns for file in files}


def read_csv(path):
    return pd.read_csv(
        path, dtype={"slide_id": str, "case_id": str, "label": str}, keep_default_na=False
    )


def auc_within_folds(rows, label):
    """From scikit-learn's AUC of each fold, weighted by the fold's pairs."""
    folds = [(fold["label"] == label, fold[f"p_{label}"]) for _, fold in rows.groupby("fold")]
    folds = [(positive, p) for positive, p in folds if positive.nunique() == 2]
    pairs = [positive.sum() * (~positive).sum() for positive, _ in folds]
    return np.average([roc_auc_score(*fold) for fold in folds], weights=pairs)


def write_bags(folder, table, bags):
    """A table with a slide for each patient, and their features. Returns the `cohort` mapping."""
    (folder / "features").mkdir(parents=True)
    ids = [f"p{number:03d}" for number in range(len(table))]
    for name, bag in zip(ids, bags, strict=True):
        with h5py.File(folder / "features" / f"{name}.h5", "w") as file:
            file["features"] = np.asarray(bag, "f4")
    table.assign(slide_id=ids, case_id=ids).to_csv(folder / "slides.csv", index=False)
    paths = {"table": folder / "slides.csv", "features": folder / "features"}
    return {"name": "study"} | {key: str(path) for key, path in paths.items()}


def drawn_at(figure, axes, x, y):
    """The colour that the figure shows at level-0 pixel `x, y` of that panel."""
    (canvas := FigureCanvasAgg(figure)).draw()
    column, up = axes.transData.transform((x, y)).astype(int)
    return np.asarray(canvas.buffer_rgba())[-1 - up, column, :3].astype(int)
