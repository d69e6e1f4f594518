"""The shapes and containers that ready-made features come in."""

import shutil
import zipfile

import h5py
import numpy as np
import pipeline
import pytest
import torch

import recap_lib as rl
from recap_lib.cohort.ids import FEATURE_SUFFIXES
from recap_lib.cohort.sources import Folder
from recap_lib.core.errors import SlideError
from recap_lib.slides.foreign import rank, read_features

FEATURES, COORDS = np.arange(40.0).reshape(5, 8), 256 * np.arange(10).reshape(5, 2)


def save(path, **arrays):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".pt":
        torch.save(arrays, path)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


@pytest.mark.parametrize("suffix", [".h5", ".pt"])
@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("axes", [(0, 0), (0, ()), ((), 0), (1, 1)])
def test_a_batch_axis_of_one_is_dropped(tmp_path, suffix, count, axes):
    features, coords = map(np.expand_dims, (FEATURES[:count], COORDS[:count]), axes)
    read = read_features(save(tmp_path / f"a{suffix}", features=features, coords=coords))
    assert read.features.tolist() == FEATURES[:count].tolist()
    assert read.coords.tolist() == COORDS[:count].tolist()


def test_a_batched_tensor_takes_clams_grid(tmp_path):
    with h5py.File(save(tmp_path / "patches/a.h5", coords=COORDS), "a") as file:
        file["coords"].attrs["patch_size"] = 256
    (tmp_path / "pt_files").mkdir()
    torch.save(torch.tensor(FEATURES[None]).bfloat16(), tmp_path / "pt_files/a.pt")
    read = read_features(tmp_path / "pt_files/a.pt")
    assert (read.features.tolist(), read.coords.tolist()) == (FEATURES.tolist(), COORDS.tolist())


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", "g", "i2"])
@pytest.mark.parametrize("core", [b"numpy.core", b"numpy._core"])
@pytest.mark.parametrize("in_dict", [False, True])
def test_a_pt_may_hold_the_arrays_of_either_numpy(tmp_path, dtype, core, in_dict):
    array = np.asfortranarray(FEATURES.astype(dtype))
    extras = {"coords": torch.tensor(COORDS), "mpp": np.float64(0.5), "names": np.array(["a"])}
    torch.save({"features": array, **extras} if in_dict else array, tmp_path / "saved.pt")
    with (
        zipfile.ZipFile(tmp_path / "saved.pt") as old,
        zipfile.ZipFile(tmp_path / "a.pt", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"numpy._core", core))
    assert core + b".multiarray" in (tmp_path / "a.pt").read_bytes()
    read = read_features(tmp_path / "a.pt")
    assert read.features.tolist() == FEATURES.tolist()
    assert np.array_equal(read.coords, COORDS) == in_dict


class MakesAFile:
    def __reduce__(self):
        return open, ("made", "w")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (np.array([[MakesAFile()]]), "more than arrays"),
        ({"features": FEATURES, "other": MakesAFile()}, "more than arrays"),
        (FEATURES.astype(object), "more than arrays"),
        ({"tiles": FEATURES}, "no `features`, only tiles"),
        ([FEATURES], "holds a list"),
        (np.ones((2, 4, 8)), r"shape \(2, 4, 8\)"),
    ],
)
def test_other_contents_are_refused_and_never_run(here, content, cause):
    torch.save(content, "a.pt")
    allowed = {*torch.serialization.get_safe_globals()}
    with pytest.raises(SlideError, match=cause):
        read_features(here / "a.pt")
    assert not (here / "made").exists() and {*torch.serialization.get_safe_globals()} == allowed


@pytest.mark.parametrize(
    ("case", "patches", "placed"),
    [
        ("03-features-with-batch-axis", [5, 9, 1, 6, 7, 0], 5),
        ("13-pt-holding-numpy-array", [5, 9, 7], 0),
        ("24-one-vector-a-slide", [1] * 6, 0),
        ("25-numpy-feature-files", [7, 5, 9, 4, 6], 2),
    ],
)
def test_the_collected_cases(here, real_data, case, patches, placed):
    if not (folder := real_data.parent / "cases" / case).is_dir():
        pytest.skip("the folder `cases` is not beside the real data")
    shutil.copytree(folder, here, dirs_exist_ok=True, copy_function=shutil.copyfile)
    here.chmod(0o700)
    slides = pipeline.features(rl.open_study("params.yaml")).table
    assert (slides["patches"].tolist(), slides["placed"].sum()) == (patches, placed)
    assert {*slides["width"].dropna()} == {8}


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".pth"])
def test_numpys_files_and_pth_are_read_and_never_unpickled(here, suffix):
    write = {".npy": np.save, ".npz": np.savez, ".pth": lambda path, x: torch.save(x, path)}[suffix]
    write(path := here / f"a{suffix}", FEATURES)
    assert read_features(path).features.tolist() == FEATURES.tolist()
    write(path, np.array([[MakesAFile()]]))
    with pytest.raises(SlideError, match="more than arrays"):
        read_features(path)
    assert not (here / "made").exists()


def test_an_npz_gives_its_named_arrays(here):
    np.savez_compressed("a.npz", feats=FEATURES, coords=COORDS)
    assert read_features(here / "a.npz").coords.tolist() == COORDS.tolist()
    np.savez("a.npz", FEATURES, COORDS)
    with pytest.raises(SlideError, match="no `features`, only arr_0, arr_1"):
        read_features(here / "a.npz")


def test_a_file_of_coordinates_is_no_slide_and_an_h5_comes_first(here):
    save(here / "f/a.h5", features=FEATURES)
    for name in ("a", "b", "b_coords"):
        np.save(f"f/{name}.npy", FEATURES)
    np.savez("f/b.index.npz", COORDS)
    assert [*map(str, Folder(here / "f", FEATURE_SUFFIXES, rank).slides())] == ["a.h5", "b.npy"]


def test_tridents_tensor_takes_its_grid(here):
    with h5py.File(save(here / "patches/a_patches.h5", coords=COORDS), "a") as file:
        file["coords"].attrs.update(patch_size=256, patch_size_level0=512.0)
    (here / "features_uni_v1").mkdir()
    torch.save(FEATURES, "features_uni_v1/a.pt")
    read = read_features(here / "features_uni_v1/a.pt")
    assert (read.coords.tolist(), read.attributes) == (COORDS.tolist(), {"patch_size_level0": 512})


def test_one_vector_is_a_bag_of_one_that_names_its_slide_encoder(here):
    with h5py.File(save(here / "trident.h5", features=FEATURES[1], coords=COORDS), "a") as file:
        file["features"].attrs["savetodir"] = "/job/20x_512px_0px_overlap/slide_features_titan"
    with h5py.File(save(here / "stamp.h5", feats=FEATURES[1]), "a") as file:
        file.attrs.update(encoder="titan", feat_type="slide")
    for read in map(read_features, (here / "trident.h5", here / "stamp.h5")):
        assert (read.features.tolist(), read.coords) == (FEATURES[1:2].tolist(), None)
        assert read.encoder == "titan"
