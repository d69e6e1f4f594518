"""What a trained captioner has learned: transfer, attention and captions."""

import numpy as np
import pytest

from recap_lib import arch
from recap_lib.arch import pretraining
from recap_lib.arch.transfer import choices, probed
from recap_lib.captioning.batches import Loader
from recap_lib.captioning.methods import load_model
from recap_lib.encoders.image import load_image_encoder

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained_study(caption_study):
    """MIC, trained for real. An untrained ResNet-18 stands in for ImageNet's."""
    random = pretraining.finished(caption_study(seed=1), ["random"])["random"].folder
    schedule = {
        "methods": ["mic"],
        "steps": 700,
        "batch_images": 16,
        "validate_every": 50,
        "learning_rate": 0.002,
    }
    network = {"image_px": 128, "channels": 8}
    return caption_study(network=network, pretrain=schedule, transfer={"imagenet": str(random)})


def test_captioning_transfers_better_than_a_random_encoder(trained_study):
    scores = arch.transfer_scores(trained_study).query("metric == 'accuracy'")
    scores = scores.pivot_table("value", "dataset", "method")
    print(scores)
    assert scores.at["stroma", "MIC"] > 0.9
    assert scores["MIC"].mean() > scores["Random"].mean() + 0.1


def test_a_words_attention_lands_on_the_thing_that_it_names(trained_study):
    table = (
        arch.attention_on_named(trained_study)
        .set_index("word")
        .loc[["fat", "vessels", "lymphocytes"]]
    )
    print(table)
    lands = (table["on its image"] > table["that area"] + 0.1) & (
        table["on the thing"] > table["its area"] + 0.25
    )
    assert lands.sum() >= 2  # the third can be told by the other two's absence


def test_generated_captions_name_what_is_in_the_bag(trained_study):
    table = arch.generated_captions(trained_study)
    true, generated = (
        table[column].str.extract("(fat|vessels|lymphocytes)")[0]
        for column in ("caption", "generated")
    )
    assert (true == generated).mean() > 0.8


def test_the_saved_folder_is_an_image_encoder_with_the_same_features(trained_study):
    job = arch.encoders(trained_study)["mic"]
    model = load_model(job.recipe, job.folder)
    pixels = Loader(128)(job.recipe.captions.examples[:4])
    encoder = load_image_encoder(trained_study.folder / "encoders/mic")
    np.testing.assert_allclose(
        encoder(pixels), model.encoder(model.images(pixels)).detach().cpu(), atol=1e-4
    )


def test_table_1_chooses_by_validation_and_never_by_test(trained_study):
    rows = probed(trained_study).query("dataset == 'stroma'").copy()
    rows["validation"] = [
        {(2, 0): 0.8, (3, 3): 0.9}.get(decoder, 0.5)
        for decoder in zip(rows["depth"], rows["hidden"], strict=True)
    ]
    chosen = {name: (row["depth"], row["hidden"]) for name, row in choices(rows)}
    assert chosen == {
        "I-L": (5, 0),
        "I-L-O": (2, 0),
        "I-B": (3, 3),
        "Random": (5, 0),
        "MIC": (5, 0),
    }
