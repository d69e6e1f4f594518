"""Step 24: generated captions, and each word's attention, on bags that were not trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recap_lib.arch.data import generated
from recap_lib.arch.examples import SHOWN_PX, varied
from recap_lib.arch.pretraining import NAMES, finished
from recap_lib.captioning.augment import resize
from recap_lib.captioning.batches import Loader
from recap_lib.captioning.data.dataset import Example
from recap_lib.captioning.scores import cider
from recap_lib.demo.bags import read_places
from recap_lib.study.workspace import CaptionStudy, once

if TYPE_CHECKING:
    from torch import Tensor

    from recap_lib.captioning.model import Model
    from recap_lib.captioning.tasks import Captioning

MOST_BAGS = 200
WORDS_SHOWN = 3


@dataclass(frozen=True)
class Described:
    caption: str
    generated: str
    images: list[np.ndarray]
    words: list[tuple[str, np.ndarray]]  # each with its attention [images, h, w]


def captioning_method(study: CaptionStudy) -> str:
    methods = study.settings.pretrain.methods
    return "mtl_mic" if "mtl_mic" in methods and "mic" not in methods else "mic"


@once
def trained_captioner(study: CaptionStudy) -> tuple["Model", "Captioning"]:
    """MIC, or else MTL+MIC, in evaluation mode, and its captioning task. Trained if need be."""
    from recap_lib.captioning.methods import load_model
    from recap_lib.captioning.tasks import Captioning

    (job,) = finished(study, [captioning_method(study)]).values()
    model = load_model(job.recipe, job.folder)
    task = model.tasks[0]
    assert isinstance(task, Captioning)
    return model, task


def held_out_bags(study: CaptionStudy) -> list[Example]:
    """The validation bags, thinned evenly to at most MOST_BAGS."""
    bags = trained_captioner(study)[1].data.having("validation")
    return bags[:: -(-len(bags) // MOST_BAGS)]


def _feature_maps(
    study: CaptionStudy, bags: Sequence[Example]
) -> Iterator[tuple[Example, "Tensor"]]:
    """Each bag with the encoder's last feature maps [images, C, h, w]."""
    model, settings = trained_captioner(study)[0], study.settings
    loader = Loader(settings.network.image_px)
    for batch, stages in model.look(bags, loader, settings.pretrain.batch_images):
        yield from zip(batch, stages[-1].split([len(bag.pictures) for bag in batch]), strict=True)


@once
def generated_captions(study: CaptionStudy) -> pd.DataFrame:
    """captions.csv: `bag, caption, generated`, by beam search."""
    from recap_lib.captioning.describing import caption

    task, beam = trained_captioner(study)[1], study.settings.describe.beam
    rows = [
        (bag.name, bag.captions[0], caption(task, maps, beam))
        for bag, maps in _feature_maps(study, held_out_bags(study))
    ]
    table = pd.DataFrame(rows, columns=["bag", "caption", "generated"])
    study.write_table("captions.csv", table)
    return table


@once
def caption_quality(study: CaptionStudy) -> str:
    """CIDEr, beside what the same captions score when they are given to the wrong bags."""
    table, task = generated_captions(study), trained_captioner(study)[1]
    truth = [[task.as_learned(caption)] for caption in table["caption"]]
    captions, random = table["generated"].to_numpy(), np.random.default_rng(study.settings.seed)
    score = cider(captions.tolist(), truth)
    shuffled = np.mean([cider(random.permutation(captions).tolist(), truth) for _ in range(10)])
    return (
        f"{NAMES[captioning_method(study)]} wrote {len({*captions})} distinct captions for "
        f"{len(captions)} validation bags. Their CIDEr is {score:.2f} of 10, and "
        f"{shuffled:.2f} when they are shuffled among the bags."
    )


@once
def described_bags(study: CaptionStudy) -> list[Described]:
    """A few bags with the words of `describe.words`, or else the most location-dependent."""
    from recap_lib.captioning.describing import caption, word_attention

    task, settings = trained_captioner(study)[1], study.settings.describe
    wanted, bags = {word.casefold() for word in settings.words}, held_out_bags(study)
    with_word = [bag for bag in bags if any(word in bag.captions[0].casefold() for word in wanted)]
    described = []
    for bag, maps in _feature_maps(study, varied(with_word or bags, settings.bags)):
        words = word_attention(task, maps, task.tokens(bag))
        ranked = sorted(
            words, key=lambda w: (w.word not in wanted, _is_filler(w.word), -w.reliance)
        )
        shown = [
            (w.word, w.attention) for w in words if any(w is top for top in ranked[:WORDS_SHOWN])
        ]
        images = [resize(picture.rgb(SHOWN_PX), SHOWN_PX) for picture in bag.pictures]
        described.append(
            Described(bag.captions[0], caption(task, maps, settings.beam), images, shown)
        )
    return described


def _is_filler(word: str) -> bool:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return not word.isalnum() or word in ENGLISH_STOP_WORDS


@once
def attention_on_named(study: CaptionStudy) -> pd.DataFrame:
    """For synthetic bags, whose truth is known: each word's attention on the region that it names,
    and on that region's image, beside their shares of the bag's area. Otherwise empty.
    """
    from recap_lib.captioning.describing import word_attention

    if not (folder := generated(study)):
        return pd.DataFrame()
    task, regions, rows = trained_captioner(study)[1], read_places(folder).groupby("bag"), []
    for bag, maps in _feature_maps(study, held_out_bags(study)):
        words = word_attention(task, maps, task.tokens(bag))
        attention = {attended.word: attended.attention for attended in words}
        for region in regions.get_group(bag.name).itertuples():
            if region.word in attention:
                # A region is half of an image, so its edge can run through the middle of a cell.
                upsampled = attention[region.word][region.image].repeat(2, 0).repeat(2, 1) / 4
                edges = region.top, region.bottom, region.left, region.right
                top, bottom, left, right = (int(len(upsampled) * edge) for edge in edges)
                on_region, on_image = upsampled[top:bottom, left:right].sum(), upsampled.sum()
                rows.append((region.word, on_region, 0.5 / len(maps), on_image, 1 / len(maps)))
    table = pd.DataFrame(
        rows, columns=["word", "on the thing", "its area", "on its image", "that area"]
    )
    return table.groupby("word").mean().astype(float).round(2).reset_index()
