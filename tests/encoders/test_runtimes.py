"""The ways an image encoder runs: exported, in int8 or fp16, and as it would on a GPU."""

import os
import shutil

import numpy as np
import pipeline
import pytest
import torch
from making import stored, tissue_image, write_slide

import recap_lib as rl
from recap_lib.core import devices
from recap_lib.core.errors import RecapError
from recap_lib.encoders import exported
from recap_lib.encoders.image import TorchEncoder, load_image_encoder
from recap_lib.encoders.image_models import ImageModel, load_image_model
from recap_lib.encoders.int8 import one_layer
from recap_lib.encoders.preprocessing import Preprocessing, resize_by_matmul
from recap_lib.stats.metrics import centred_cosines
from recap_lib.steps.data import encoder as image_encoder
from recap_lib.steps.data import precision
from recap_lib.steps.data.precision import check_precision

IMAGE = tissue_image(box=(200, 200, 1330, 830))
PIXELS = np.stack([IMAGE[y : y + 256, x : x + 256] for y in (50, 300, 700) for x in (0, 500, 1200)])
RECIPE = Preprocessing(224, 224, "bicubic", 1 / 255, (0.5, 0.4, 0.3), (0.2, 0.3, 0.4))
COHORT = {"name": "study", "table": "t.csv", "slides": "s"}


@pytest.fixture
def study_with(here, tiny_clip):
    write_slide(here / "s/a.svs", IMAGE)
    (here / "t.csv").write_text("slide_id,case_id\na,1\n")
    return lambda **encoder: rl.open_study(COHORT, {"encoder": {"image": str(tiny_clip)} | encoder})


def features(study):
    return pipeline.features(study).read("a")


@pytest.mark.slow
def test_the_export_is_stored_once_and_gives_torchs_features(here, study_with, tiny_clip):
    study = study_with()
    embedded, coords = features(study), pipeline.features(study).coords("a")[0]
    with pipeline.pixels(study).open("a") as slide:
        pixels = np.stack([slide.read(x, y, 0, 256, 256) for x, y in coords])
    np.testing.assert_allclose(embedded, load_image_encoder(tiny_clip)(pixels), atol=1e-4)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    assert check_precision(study[pipeline.image_encoder], study[pipeline.grids]) is None

    before = stored(here, "exports")
    shutil.rmtree(here / "runs/_store/features")
    np.testing.assert_array_equal(features(study_with()), embedded)
    assert len(before) == 1 and stored(here, "exports") == before

    shutil.rmtree(here / "runs/_store/features")
    image_encoder.open_encoder.cache_clear()
    (study[pipeline.image_encoder].exported / "model.onnx").write_text("damaged")
    np.testing.assert_array_equal(features(study_with()), embedded)
    assert stored(here, "exports").keys() == before.keys() and stored(here, "exports") != before


def test_a_model_that_cannot_be_exported_runs_in_torch(here, study_with, monkeypatch, capsys):
    monkeypatch.setattr(torch.onnx, "export", lambda *args, **options: 1 / 0)
    assert features(study_with()).shape == (20, 12)
    assert "runs in torch" in capsys.readouterr().out
    assert list((here / "runs/_store/exports").glob("*/*")) == []
    with pytest.raises(RecapError, match=r"cannot run in int8.*to fp32"):
        features(study_with(precision="int8"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["int8", "fp16"])
def test_a_lower_precision_is_checked_on_the_cohorts_patches(here, study_with, monkeypatch, kind):
    with monkeypatch.context() as patch:
        patch.setattr(precision, "MIN_COSINE", 1)
        with pytest.raises(RecapError, match=rf"cosine of {kind} to fp32 is .* Set encoder"):
            features(study_with(precision=kind))
    assert stored(here, "features") == {}

    study = study_with(precision=kind)
    embedded, agreement = (
        features(study),
        check_precision(study[pipeline.image_encoder], study[pipeline.grids]),
    )
    monkeypatch.setattr(torch.onnx, "export", None)  # torch will do for the reference
    cosines = centred_cosines(features(study_with()), embedded)
    assert (agreement.patches, len(stored(here, "features"))) == (20, 2)
    assert (agreement.mean, agreement.lowest) == pytest.approx(
        (cosines.mean(), cosines.min()), abs=1e-5
    )
    assert 0.95 < agreement.mean < 1


@pytest.mark.slow
def test_a_precision_that_is_no_faster_is_said_to_buy_nothing(study_with, monkeypatch, capsys):
    timed, seconds = precision._timed, {"fp32": 1.19, "int8": 1.21}
    monkeypatch.setattr(
        precision, "_timed", lambda one, pixels: (timed(one, pixels)[0], seconds[one.precision])
    )
    features(study_with(precision="int8"))
    assert "0.98 times as fast as fp32" in capsys.readouterr().out
    assert precision.Agreement("int8", 64, 1, 1, speedup=1.9).warnings() == []
    assert precision.Agreement("int8", 64, 1, 1).warnings() == []  # stored without a timing


def test_int8_gives_each_token_a_scale_of_its_own():
    random = np.random.default_rng(0)
    weights, x = random.standard_normal((64, 16), "f4"), random.standard_normal((4, 64), "f4")
    x *= np.float32([[1e-3], [1], [1e3], [0]])
    layer = exported._session(one_layer(weights), safe_int8=exported._int8_overflows())
    product = layer.run(None, {"x": x})[0]
    errors, lengths = (
        np.linalg.norm(rows, axis=1) for rows in (product - x @ weights, x @ weights)
    )
    assert (errors <= 0.02 * lengths).all() and errors[0] > 0
    np.testing.assert_array_equal(layer.run(None, {"x": x[:1]})[0], product[:1])


@pytest.mark.slow
def test_int8_refuses_a_cnn(tmp_path):
    cnn = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 224), torch.nn.Flatten()).eval()
    with pytest.raises(exported.ExportError, match="not a transformer"):
        exported.export(ImageModel(RECIPE, cnn), 256, tmp_path, int8=True)


def test_centring_shows_what_the_plain_cosine_hides():
    reference, other = 100 + np.array([[1.0, 0], [-1, 0]]), 100 + np.array([[0, 1.0], [-2, 0]])
    np.testing.assert_allclose(centred_cosines(reference, other), [0, 1], atol=1e-12)


@pytest.mark.parametrize("mode", ["bicubic", "bilinear"])
@pytest.mark.parametrize("side", [96, 256, 512])
def test_a_gpus_resize_is_the_cpus(mode, side):
    pixels = torch.from_numpy(
        np.random.default_rng(0).integers(256, size=(2, side, side, 3), dtype="u1")
    )
    expected = Preprocessing(224, None, mode, 1, (0,), (1,)).resize(pixels).int()
    resized = resize_by_matmul(pixels.permute(0, 3, 1, 2), 224, mode).permute(0, 2, 3, 1)
    assert (resized - expected).abs().max() <= 2
    assert (resized - expected).abs().float().mean() < 0.1  # a tie may round either way


def test_preprocessing_stays_on_the_pixels_device():
    images = RECIPE(torch.from_numpy(PIXELS).to("meta"))
    assert (images.device.type, images.shape, images.dtype) == (
        "meta",
        (9, 3, 224, 224),
        torch.float32,
    )


def test_running_out_of_memory_halves_the_batch_for_good(tiny_clip):
    model, sizes, room = load_image_model(tiny_clip), [], [3]
    expected = TorchEncoder(model, torch.device("cpu"))(PIXELS)

    def cramped(_, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > room[0]:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model.network.register_forward_pre_hook(cramped)
    encode = TorchEncoder(model, torch.device("cpu"))
    np.testing.assert_allclose(encode(PIXELS), expected, atol=1e-5)
    assert sizes == [8, 4, 2, 2, 2, 2, 1]
    room[0] = 0
    with pytest.raises(RecapError, match="on a single patch"):
        encode(PIXELS)


@pytest.mark.skipif(devices.best_device().type == "cpu", reason="there is no GPU")
@pytest.mark.parametrize("half", [False, True])
def test_a_gpu_gives_the_cpus_features(tiny_clip, half):
    expected = TorchEncoder(load_image_model(tiny_clip), torch.device("cpu"))(PIXELS)
    on_gpu = TorchEncoder(load_image_model(tiny_clip), devices.best_device(), half=half)(PIXELS)
    assert centred_cosines(expected, on_gpu).min() > (0.99 if half else 0.999)
