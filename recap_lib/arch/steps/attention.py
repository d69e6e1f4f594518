"""Step 24: generated captions, and each word's attention, on bags that were not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.arch.data.dataset import Sample, varied
from recap_lib.arch.data.pictures import SHOWN_PX
from recap_lib.arch.models.augment import resize
from recap_lib.arch.models.scores import cider
from recap_lib.arch.steps.datasets import Datasets, datasets, generated
from recap_lib.arch.steps.trainer import NAMES, Pretraining, Trainer, possible_methods, trainer
from recap_lib.core.code import code_key
from recap_lib.core.step import source, step
from recap_lib.core.store import Store
from recap_lib.demo.bags import read_places
from recap_lib.params.captioning import CaptionParams
from recap_lib.report.section import Page, section

if TYPE_CHECKING:
    from recap_lib.arch.models.model import MultiTaskModel
    from recap_lib.arch.models.tasks import Captioning

MOST_BAGS = 200
WORDS_SHOWN = 3


@source(needs=[datasets])
def held_out_bags(datasets: Datasets) -> tuple[list[Sample], dict[str, Any]]:
    """The validation bags, thinned evenly to at most MOST_BAGS."""
    bags = datasets.bags("validation")
    bags = bags[:: max(1, -(-len(bags) // MOST_BAGS))]
    return bags, {"the validation bags": [bag.name for bag in bags]}


@dataclass(frozen=True)
class TrainedCaptioner:
    name: str  # of its method
    job: Pretraining
    model: "MultiTaskModel"  # in evaluation mode
    task: "Captioning"
    batch_images: int

    def captions(self, bags: Sequence[Sample], beam: int) -> list[str]:
        from recap_lib.arch.models.describing import caption

        return [
            caption(self.task, maps, beam) for maps in self.model.bag_maps(bags, self.batch_images)
        ]

    def telling_words(self, bag: Sample, wanted: set[str]) -> list[tuple[str, np.ndarray]]:
        """A few words of its caption, with their attention [images, h, w]: the `wanted` ones, and
        then those that rely most on where things are."""
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        from recap_lib.arch.models.describing import word_attention

        (maps,) = self.model.bag_maps([bag], self.batch_images)
        words = word_attention(self.task, maps, self.task.tokens(bag))

        def rank(place: int) -> tuple[bool, bool, float]:
            word = words[place].word
            is_filler = not word.isalnum() or word in ENGLISH_STOP_WORDS
            return word not in wanted, is_filler, -words[place].reliance

        best = sorted(range(len(words)), key=rank)[:WORDS_SHOWN]
        return [(words[place].word, words[place].attention) for place in sorted(best)]

    def attention_on_named(self, bags: Sequence[Sample], folder: Path) -> pd.DataFrame:
        """For the synthetic bags in `folder`, whose truth is known: each word's attention on the
        region that it names, and on that region's image, beside their shares of the bag's area.
        """
        from recap_lib.arch.models.describing import word_attention

        task, regions, rows = self.task, read_places(folder).groupby("bag"), []
        for bag, maps in zip(bags, self.model.bag_maps(bags, self.batch_images), strict=True):
            words = word_attention(task, maps, task.tokens(bag))
            attention = {attended.word: attended.attention for attended in words}
            for region in regions.get_group(bag.name).itertuples():
                if region.word in attention:
                    # A region is half of an image, so its edge can run through a cell.
                    upsampled = attention[region.word][region.image].repeat(2, 0).repeat(2, 1) / 4
                    edges = region.top, region.bottom, region.left, region.right
                    top, bottom, left, right = (int(len(upsampled) * edge) for edge in edges)
                    on_region, on_image = upsampled[top:bottom, left:right].sum(), upsampled.sum()
                    rows.append((region.word, on_region, 0.5 / len(maps), on_image, 1 / len(maps)))
        columns = ["word", "on the thing", "its area", "on its image", "that area"]
        table = pd.DataFrame(rows, columns=columns)
        return table.groupby("word").mean().astype(float).round(2).reset_index()


@step(needs=[trainer], settings=["pretrain.methods"])
def captioner(trainer: Trainer, params: CaptionParams) -> TrainedCaptioner:
    """MIC, or else MTL+MIC. It is trained if need be."""
    from recap_lib.arch.models.methods import load_model
    from recap_lib.arch.models.tasks import Captioning

    methods = params.settings.pretrain.methods
    method = "mtl_mic" if "mtl_mic" in methods and "mic" not in methods else "mic"
    job = trainer.trained([method])[method]
    model = load_model(job.spec, job.folder)
    task = model.tasks[0]
    assert isinstance(task, Captioning)
    return TrainedCaptioner(NAMES[method], job, model, task, trainer.settings.pretrain.batch_images)


@step(needs=[captioner, held_out_bags], settings=["describe.beam"], writes="captions.csv")
def generated_captions(
    trained: TrainedCaptioner, bags: list[Sample], params: CaptionParams, store: Store
) -> pd.DataFrame:
    """A caption for each bag, by beam search."""
    names, beam = [bag.name for bag in bags], params.settings.describe.beam
    weights = store.digest(*sorted(trained.job.folder.glob("*.safetensors")))
    code, inputs = code_key(captioner.function), (trained.job.key, weights, names, beam)
    captions = store.cached("captions", code, inputs, lambda: trained.captions(bags, beam))
    true = [bag.captions[0] for bag in bags]
    return pd.DataFrame({"bag": names, "caption": true, "generated": captions})


def _quality(table: pd.DataFrame, trained: TrainedCaptioner, seed: int) -> str:
    """CIDEr, beside what the same captions score when they are given to the wrong bags."""
    truth = [[trained.task.as_learned(caption)] for caption in table["caption"]]
    captions, random = table["generated"].to_numpy(), np.random.default_rng(seed)
    score = cider(captions.tolist(), truth)
    shuffled = np.mean([cider(random.permutation(captions).tolist(), truth) for _ in range(10)])
    return (
        f"{trained.name} wrote {len({*captions})} distinct captions for "
        f"{len(captions)} validation bags. Their CIDEr is {score:.2f} of 10, and "
        f"{shuffled:.2f} when they are shuffled among the bags."
    )


@section(
    "24_caption_attention",
    "Captions and attention",
    needs=[generated_captions, captioner, held_out_bags, generated],
    settings=["describe.words", "describe.bags", "seed"],
    applies=lambda study: possible_methods(study) & {"mic", "mtl_mic"},
    display=False,
)
def caption_attention(
    table: pd.DataFrame,
    trained: TrainedCaptioner,
    bags: list[Sample],
    synthetic: Path | None,
    params: CaptionParams,
    page: Page,
) -> None:
    """What the captioner writes, and where it looks."""
    from recap_lib.arch import plots

    page.table(table.head(8), "captions", "True and generated captions.")
    page.say(quality := _quality(table, trained, params.settings.seed))
    caption = f"The forward decoder's attention over a validation bag, by word. {quality}"
    wanted = {word.casefold() for word in params.settings.describe.words}
    with_word = [bag for bag in bags if any(word in bag.captions[0].casefold() for word in wanted)]
    for number, bag in enumerate(varied(with_word or bags, params.settings.describe.bags), 1):
        images = [resize(picture.rgb(SHOWN_PX), SHOWN_PX) for picture in bag.pictures]
        words, written = trained.telling_words(bag, wanted), table["generated"][bags.index(bag)]
        figure = plots.word_attention(images, words, bag.captions[0], written)
        page.figure(figure, f"fig3_{number}", caption)
    if synthetic and len(shares := trained.attention_on_named(bags, synthetic)):
        caption = "Each word's mean share of attention, beside the share of the bag's area."
        page.table(shares, "fig3_check", caption)
