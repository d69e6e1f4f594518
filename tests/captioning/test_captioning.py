"""ARCH's networks: what they can see, and what they learn."""

from itertools import islice, product

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recap_lib import arch
from recap_lib.arch import pretraining
from recap_lib.arch.transfer import choices, probed
from recap_lib.captioning import training
from recap_lib.captioning.augment import augment, find_letters, random_crop
from recap_lib.captioning.batches import Loader, epochs, mix
from recap_lib.captioning.captioner import CaptionHead
from recap_lib.captioning.contrastive import Contrasting
from recap_lib.captioning.data.dataset import Dataset, Example
from recap_lib.captioning.describing import beam_search
from recap_lib.captioning.methods import build, load_model
from recap_lib.captioning.probes import probe
from recap_lib.captioning.tokens import END, PAD, START, decode, encode, train_tokenizer, words
from recap_lib.demo.textures import texture
from recap_lib.encoders.image import load_image_encoder
from recap_lib.errors import RecapError
from recap_lib.params.captioning import Augment, Captioner, Probe
from recap_lib.store import load_json


@pytest.fixture
def head():
    torch.manual_seed(0)
    return CaptionHead(6, 20, Captioner(width=16, layers=2)).eval()


def losses(head, tokens, maps, sizes, backward):
    return head.token_losses(torch.tensor(tokens), *head.cells(maps, sizes), backward=backward)


@pytest.mark.parametrize("backward", [False, True])
def test_each_decoder_is_blind_to_what_it_has_not_reached(head, backward):
    maps, caption = torch.randn(1, 6, 2, 2), [START, 5, 6, 7, 8, 9, END, PAD, PAD]
    changed = [*caption[:3], 15, *caption[4:]]
    a, b = (losses(head, [own], maps, [1], backward)[0] for own in (caption, changed))
    assert (a != b).nonzero().ravel().tolist() == ([0, 1, 2, 3] if backward else [3, 4, 5, 6])
    assert a.nonzero().ravel().tolist() == [*range(not backward, 7 - backward)]


@pytest.mark.parametrize("backward", [False, True])
def test_padding_and_the_order_of_a_bag_change_nothing(head, backward):
    maps, short, long = torch.randn(7, 6, 2, 2), [START, 5, 6, END], [START, *range(5, 10), END]
    alone = losses(head, [short], maps[:2], [2], backward)[0]
    padded = losses(head, [short + [PAD] * 3, long], maps, [2, 5], backward)[0]
    torch.testing.assert_close(padded, torch.cat([alone, torch.zeros(3)]))
    torch.testing.assert_close(losses(head, [short], maps[[1, 0]], [2], backward)[0], alone)
    for other in (maps[[0, 2]], maps[[2, 1]]):  # and every image of the bag counts
        assert not torch.allclose(losses(head, [short], other, [2], backward)[0], alone)


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_finds_the_likeliest_caption(seed):
    torch.manual_seed(seed)
    head, maps = CaptionHead(6, 6, Captioner(width=16)).eval(), torch.randn(2, 6, 2, 2)
    head.bias.data[END] = -3
    every = [[START, *own, END] for n in range(4) for own in product((3, 4, 5), repeat=n)]
    best = min(
        every, key=lambda own: losses(head, [own], maps, [2], False).sum().item() / (len(own) - 1)
    )
    assert beam_search(head, maps, 100, 5) == best


def test_tokens_lose_nothing_and_a_cut_caption_still_ends():
    texts = ["Bright nests of clear cells (H&E).", "Sjögren nests, clear cells."] * 3
    tokenizer = train_tokenizer(texts, 300)
    assert tokenizer.to_str() == train_tokenizer(texts, 300).to_str()
    ids = encode(tokenizer, "Sjögren's <END> β-catenin.", 99)
    assert decode(tokenizer, ids) == "sjogren's <end> β-catenin." and ids.count(END) == 1
    assert encode(tokenizer, texts[0], 5)[::4] == [START, END]
    found = words(tokenizer, encode(tokenizer, "Nests of xanthoma.", 99))
    assert [word for word, _ in found] == ["nests", "of", "xanthoma", "."] and len(found[2][1]) > 1


@given(st.lists(st.integers(1, 9), min_size=1, max_size=60), st.integers(0, 9))
def test_no_pass_holds_more_than_32_images_or_part_of_a_bag(sizes, seed):
    bags = [Example(str(i), (None,) * size) for i, size in enumerate(sizes)]
    patches = [Example(f"p{i}", (None,)) for i in range(32)]
    for batch in islice(epochs(bags, 32, seed), 6):
        parts = mix([batch, patches, patches])
        assert all(sum(len(e.pictures) for own in part for e in own) <= 32 for part in parts)
        assert sorted(e.name for part in parts for e in part[0]) == sorted(e.name for e in batch)


def test_a_bag_larger_than_a_batch_is_refused():
    with pytest.raises(RecapError, match="'big' has 9 images"):
        next(epochs([Example("big", (None,) * 9)], 8, 0))


@pytest.mark.parametrize("ink", [(0, 0, 0), (255, 255, 255)])
@pytest.mark.parametrize("corner", [(6, 26), (270, 26), (6, 190), (270, 190)])
def test_a_crop_keeps_the_panel_letter(corner, ink):
    rgb, drawn = texture("sheets", "oncocytic")[:200, :300].copy(), np.zeros((200, 300), np.uint8)
    assert find_letters(rgb) is None
    for canvas, colour in ((rgb, ink), (drawn, 255)):
        cv2.putText(canvas, "B", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.8, colour, 2)
    random, shares = np.random.default_rng(0), []
    for _ in range(100):
        left, top, right, bottom = random_crop(rgb.shape, 0.2, find_letters(rgb), random)
        assert (drawn[top:bottom, left:right] == 255).sum() == (drawn == 255).sum()
        shares.append((right - left) * (bottom - top) / drawn.size)
    assert 0.2 <= min(shares) < 0.3 < 0.9 < max(shares) <= 1


def test_augmentation_at_no_strength_only_resizes():
    rgb, none = (
        texture("nests", "clear")[:64, :64],
        Augment(min_crop=1, jitter=0, hue=0, noise=0, jpeg=0),
    )
    assert (augment(rgb, 64, none, None, np.random.default_rng(0)) == rgb).all()


def test_cpc_crops_overlap_by_half_and_its_context_sees_no_lower_row():
    task = Contrasting(Dataset("d", "classes", ()), 4, 7).eval()
    image = torch.rand(1, 3, 256, 256)
    crops = task.inputs(image)
    assert len(crops) == 49 and torch.equal(crops[9], image[0, :, 32:96, 64:128])
    codes = torch.randn(1, 128, 7, 7)
    changed = codes.index_fill(2, torch.tensor([4]), 9)
    moved = (task.context(codes) != task.context(changed)).flatten(0, 1).any(0).any(1)
    assert moved.tolist() == [False] * 4 + [True] * 3


def test_accumulated_gradients_equal_those_of_one_large_batch(caption_study):
    model = build(pretraining.plan(caption_study(), "mtl_mic").recipe, 0).eval()
    model.train = lambda *_: model  # batch norm alone depends on how a batch is divided
    loader, batches = Loader(64), [task.data.having("train")[:6] for task in model.tasks]
    found = []
    for parts in (mix(batches), [batches]):
        model.zero_grad()
        training.accumulate(
            model, [(p, [loader(own) if own else None for own in p]) for p in parts]
        )
        found.append(torch.cat([own.grad.flatten() for own in model.parameters()]))
    assert len(mix(batches)) == 4
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


def test_a_stopped_run_resumes_to_the_same_weights(caption_study, monkeypatch, capsys):
    schedule = {"steps": 6, "validate_every": 2, "batch_images": 8}
    job = pretraining.plan(caption_study(pretrain=schedule, captioner={"width": 16}), "mtl_mic")
    whole = build(job.recipe, job.seed)
    training.pretrain(whole, *job.training, job.seed)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    real, calls = training.accumulate, iter(range(99))

    def stopping(*given):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return real(*given)

    monkeypatch.setattr(training, "accumulate", stopping)
    with pytest.raises(KeyboardInterrupt):
        pretraining.pretrain_and_store(job)
    assert job.checkpoint.exists() and not job.folder.exists()
    pretraining.pretrain_and_store(job)
    assert "Resuming at step 3" in capsys.readouterr().out and not job.checkpoint.exists()
    torch.testing.assert_close(
        load_model(job.recipe, job.folder).state_dict(), whole.state_dict(), atol=0, rtol=0
    )


def test_patience_stops_training_and_keeps_the_best_check(caption_study, monkeypatch):
    job = pretraining.plan(
        caption_study(pretrain={"validate_every": 1, "patience": 3, "batch_images": 4}), "mic"
    )
    model, seen, script = build(job.recipe, 0), [], iter([5, 3, 4, 2, 2, 3, 3])

    def validate(model, *_):
        seen.append(model.encoder.conv1.weight.clone())
        return [next(script)]

    monkeypatch.setattr(training, "validate", validate)
    record = training.pretrain(model, *job.training, 0)
    assert (record.best_step, record.step) == (4, 7)
    assert torch.equal(model.encoder.conv1.weight, seen[3])


@pytest.mark.parametrize("native", [False, True])
def test_bfloat16_is_never_emulated(caption_study, monkeypatch, native):
    for module in ("captioning.model", "steps.arch.pretraining"):
        monkeypatch.setattr(f"recap_lib.{module}.has_bfloat16", lambda: native)
    study = caption_study(
        network={"image_px": 32, "channels": 4, "precision": "bf16"},
        pretrain={"methods": ["mic"], "steps": 1},
    )
    model = build(pretraining.plan(study, "mic").recipe, 0)
    [(_, maps)] = model.look(model.tasks[0].data.examples[:1], Loader(32), 32)
    assert torch.equal(maps[0], maps[0].bfloat16().float()) == native
    assert any("no bfloat16" in own for own in pretraining.pretraining_warnings(study)) != native


def test_the_evaluated_dataset_is_left_out_and_keys_follow_what_is_used(caption_study):
    study, other = caption_study(), caption_study(captioner={"width": 16})
    for method in ("ss", "mtl", "mtl_mic"):
        tasks = build(pretraining.plan(study, method, "stroma").recipe, 0).tasks
        used = {own.file.parts[-3] for task in tasks for own in task.data.pictures()}
        assert used - {"bags"} == {"architecture", "mixtures"}
    assert pretraining.plan(study, "mic", "stroma").key == pretraining.plan(study, "mic").key
    same = [
        pretraining.plan(study, m).key == pretraining.plan(other, m).key for m in ("mtl", "mic")
    ]
    assert same == [True, False]


@pytest.fixture(scope="module")
def captioned(caption_study):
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


def test_captioning_transfers_better_than_a_random_encoder(captioned):
    scores = arch.transfer_scores(captioned).query("metric == 'accuracy'")
    scores = scores.pivot_table("value", "dataset", "method")
    print(scores)
    assert scores.at["stroma", "MIC"] > 0.9
    assert scores["MIC"].mean() > scores["Random"].mean() + 0.1


def test_a_words_attention_lands_on_the_thing_that_it_names(captioned):
    found = (
        arch.attention_on_named(captioned).set_index("word").loc[["fat", "vessels", "lymphocytes"]]
    )
    print(found)
    lands = (found["on its image"] > found["that area"] + 0.1) & (
        found["on the thing"] > found["its area"] + 0.25
    )
    assert lands.sum() >= 2  # the third can be told by the other two's absence


def test_generated_captions_name_what_is_in_the_bag(captioned):
    table = arch.generated_captions(captioned)
    true, said = (
        table[own].str.extract("(fat|vessels|lymphocytes)")[0] for own in ("caption", "generated")
    )
    assert (true == said).mean() > 0.8


def test_the_saved_folder_is_an_image_encoder_with_the_same_features(captioned):
    job = arch.encoders(captioned)["mic"]
    model, pixels = (
        load_model(job.recipe, job.folder),
        Loader(128)(job.recipe.captions.examples[:4]),
    )
    encoder = load_image_encoder(captioned.folder / "encoders/mic")
    np.testing.assert_allclose(
        encoder(pixels), model.encoder(model.images(pixels)).detach().cpu(), atol=1e-4
    )


def test_table_1_chooses_by_validation_and_never_by_test(captioned):
    rows = probed(captioned).query("dataset == 'stroma'").copy()
    rows["validation"] = [
        {(2, 0): 0.8, (3, 3): 0.9}.get(own, 0.5)
        for own in zip(rows["depth"], rows["hidden"], strict=True)
    ]
    found = {name: (own["depth"], own["hidden"]) for name, own in choices(rows)}
    assert found == {"I-L": (5, 0), "I-L-O": (2, 0), "I-B": (3, 3), "Random": (5, 0), "MIC": (5, 0)}


@pytest.mark.parametrize(("method", "count"), [("ss", 500), ("mtl", 200)])
def test_the_baselines_learn(caption_study, method, count):
    study = caption_study(
        pretrain={"methods": [method], "steps": count, "batch_images": 16, "validate_every": 50}
    )
    job = arch.encoders(study)[method]
    untrained = sum(training.validate(build(job.recipe, 0), Loader(64), 16))
    assert load_json(job.folder / "training.json")["best_loss"] < 0.9 * untrained


def test_only_a_hidden_layer_separates_xor():
    x = np.random.default_rng(0).normal(size=(600, 2)).astype(np.float32)
    truth, roles = (
        np.eye(2, dtype=np.float32)[(x.prod(1) > 0) * 1],
        np.resize(["train", "validation", "test"], 600),
    )
    linear, deep = (
        probe(x, truth, roles, n, Probe(steps=200, width=32, dropouts=[0, 0.9]), 0) for n in (0, 1)
    )
    assert linear.test.mean() < 0.72 and deep.test.mean() > 0.9 and deep.dropout == 0


def test_pretraining_runs_on_a_gpu(caption_study):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    job = pretraining.plan(caption_study(pretrain={"steps": 40, "validate_every": 10}), "mtl_mic")
    record = training.pretrain(model := build(job.recipe, 0), *job.training, 0)
    assert model.encoder.conv1.weight.is_cuda
    assert record.history[-4]["train"] < record.history[0]["train"]
