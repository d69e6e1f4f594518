"""What is made of a trained captioner. benchmarks/arch_learning.py measures what it learns."""

import numpy as np
import pytest
import torch
from captioned import checked

from recap_lib.arch.models.batches import Loader
from recap_lib.arch.models.describing import caption
from recap_lib.arch.models.methods import ModelSpec, build
from recap_lib.arch.models.training import accumulate
from recap_lib.arch.steps.attention import captioner
from recap_lib.arch.steps.datasets import generated
from recap_lib.arch.steps.probing import probes
from recap_lib.arch.steps.transfer import choices
from recap_lib.encoders.image import load_image_encoder


@pytest.mark.slow
def test_it_learns_to_tell_two_bags_apart_by_their_images(caption_study):
    study = caption_study(captioner={"width": 32})
    data, settings = checked(study)["bags"].data, study.settings
    model = build(ModelSpec(settings.network, data, settings.captioner), 0)
    bags, task = data.having("train")[:2], model.tasks[0]
    pixels, optimiser = Loader(32)(bags), torch.optim.Adam(model.parameters(), 0.005)
    for _ in range(60):
        optimiser.zero_grad()
        accumulate(model, [([bags], [pixels])])
        optimiser.step()
    maps = model.encoder.stages(model.images(pixels))[-1].split([len(b.pictures) for b in bags])
    true = [task.as_learned(bag.captions[0]) for bag in bags]
    assert [caption(task, of_bag, 2) for of_bag in maps] == true and true[0] != true[1]


def test_even_attention_is_on_the_named_thing_by_its_share_of_the_area(caption_study):
    study = caption_study()
    trained = study[captioner]  # at 32 px an image is one cell, and so a bag of one gives no choice
    bags = [bag for bag in checked(study).bags() if len(bag.pictures) == 1]
    table = trained.attention_on_named(bags, study[generated]).set_index("word")
    assert len(table) > 2 and (table == [0.5, 0.5, 1, 1]).all(axis=None)
    words = dict(trained.telling_words(bags[0], {"of"}))
    assert len(words) == 3 and words["of"].shape == (1, 1, 1)


def test_the_saved_folder_is_an_image_encoder_with_the_same_features(caption_study):
    trained = caption_study()[captioner]
    model, pixels = trained.model, Loader(32)(trained.task.data.examples[:4])
    expected = model.encoder(model.images(pixels)).detach().cpu()
    np.testing.assert_allclose(load_image_encoder(trained.job.folder)(pixels), expected, atol=1e-4)


@pytest.mark.slow
def test_table_1_chooses_by_validation_and_never_by_test(caption_study):
    rows = caption_study()[probes].rows.query("dataset == 'stroma'").copy()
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
