"""The store's keys and file formats."""

import shutil

import numpy as np
import pytest

from recap_lib.core.errors import RecapError
from recap_lib.core.store import (
    create_h5,
    is_damaged,
    is_stored,
    make_key,
    open_h5,
    save_json,
    save_tensors,
)


def test_the_store_refuses_paths_in_keys_and_files_from_the_future(tmp_path):
    with pytest.raises(TypeError):
        make_key("step", 1, tmp_path)
    with create_h5(tmp_path / "a.h5") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(RecapError, match="Update ReCAP"), open_h5(tmp_path / "a.h5"):
        pass
    (tmp_path / "a.h5").write_text("damaged")
    with pytest.raises(RecapError, match="Delete that file"), open_h5(tmp_path / "a.h5"):
        pass


@pytest.mark.parametrize("suffix", [".h5", ".safetensors", ".json"])
def test_a_changed_number_in_a_well_formed_file_is_found_by_its_checksum(tmp_path, suffix):
    path, number = tmp_path / "_store" / f"stored{suffix}", np.array([0x31313131], "<i4")
    if suffix == ".h5":
        with create_h5(path) as file:
            file["numbers"] = number
    elif suffix == ".safetensors":
        save_tensors(path, {"numbers": number}, {})
    else:
        save_json(path, {"number": 1111})
    assert not is_damaged(path)
    shutil.copytree(path.parent, copy := tmp_path / "copy")
    assert not is_damaged(copy / path.name)
    path.write_bytes(path.read_bytes().replace(b"1111", b"1121"))
    assert is_damaged(path) and not is_stored(path) and not path.exists()
