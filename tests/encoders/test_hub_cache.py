"""Models that lie half downloaded in the hub's cache. Its real client reads them, offline."""

import json
import shutil

import huggingface_hub
import pytest
from transformers import AutoModel

from recap_lib.core.errors import RecapError
from recap_lib.encoders.weights import locate, model_files

COMMIT = "a" * 40


@pytest.fixture
def snapshot(tmp_path, tiny_clip, monkeypatch):
    """Of `lab/clip`, whole and in shards."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--lab--clip"
    folder = shutil.copytree(tiny_clip, repository / "snapshots" / COMMIT)
    (folder / "model.safetensors").unlink()
    AutoModel.from_pretrained(tiny_clip).save_pretrained(folder, max_shard_size="100KB")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    return folder


def write_listing(snapshot):
    """As `snapshot_download` does before it fetches a file."""
    from huggingface_hub._tree_cache import TreeCacheEntry, write_tree_cache

    entries = {file.name: TreeCacheEntry(size=1, blob_id=COMMIT) for file in snapshot.iterdir()}
    write_tree_cache(str(snapshot.parent.parent), COMMIT, entries)


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    "lost", ["model-00001*", "*.index.json", "tokenizer*", "preprocessor_config.json"]
)
def test_a_half_downloaded_model_is_completed_or_refused(
    snapshot, tmp_path, monkeypatch, lost, listed
):
    whole, files = shutil.copytree(snapshot, tmp_path / "hub"), model_files(snapshot)
    if listed:
        write_listing(snapshot)
    for file in snapshot.glob(lost):
        file.unlink()
    with pytest.raises(RecapError, match=r"could not be downloaded.*(lacks its|incomplete)"):
        locate("lab/clip")

    def download(name, *, local_files_only, **options):
        if not local_files_only:
            shutil.copytree(whole, snapshot, dirs_exist_ok=True)
        return from_cache(name, local_files_only=True, **options)

    from_cache = huggingface_hub.snapshot_download
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert model_files(locate("lab/clip")) == files


def test_a_model_that_has_what_it_needs_is_left_as_it_is(snapshot, capsys):
    """A further file would change the key of its stored features."""
    assert locate("lab/clip") == snapshot
    (snapshot / "tokenizer.json").unlink()
    write_listing(snapshot)  # the repository has no tokenizer
    assert locate("lab/clip") == snapshot
    shutil.rmtree(snapshot.parent.parent / "trees")
    (snapshot / "config.json").write_text(json.dumps({"model_type": "vit", "num_channels": 3}))
    assert locate("lab/clip") == snapshot and "Downloading" not in capsys.readouterr().out


def test_a_folder_that_lacks_a_shard_or_links_to_a_lost_one_is_refused(snapshot):
    (shard := next(snapshot.glob("model-00002*"))).unlink()
    shard.symlink_to("cleared")
    with pytest.raises(RecapError, match="every shard"):
        locate(str(snapshot))
