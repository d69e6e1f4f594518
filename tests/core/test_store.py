"""The store's keys and file formats."""

import pytest

from recap_lib.core.errors import RecapError
from recap_lib.core.store import create_h5, make_key, open_h5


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
