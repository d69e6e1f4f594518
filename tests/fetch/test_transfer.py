"""One download over a bad connection: retries, resuming and checksums."""

import pytest
from serving import BODY, md5

from recap_lib.core.errors import RecapError
from recap_lib.fetch import transfer
from recap_lib.fetch.transfer import Remote, download


@pytest.fixture
def remote(server, here):
    return Remote(f"{server.url}/file", here / "a.svs", len(BODY), md5(BODY))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_outlasts_drops_errors_and_a_login_page(server, remote, ranges):
    server.ranges, server.faults["file"] = ranges, ["page", "drop", 503, "drop", 429]
    download(remote)
    assert remote.path.read_bytes() == BODY and not remote.part.exists()
    assert server.asked[-1] == ("file", f"bytes={65536 * (1 + ranges)}-{len(BODY) - 1}")


def test_a_download_that_gives_up_is_resumed_later(server, remote):
    server.faults["file"] = ["drop", *[500] * 4]
    with pytest.raises(RecapError, match=r"HTTP 500.*resumes where it stopped"):
        download(remote)
    assert remote.held == 65536 and not remote.path.exists()
    download(remote)
    assert remote.path.read_bytes() == BODY and server.asked[-1][1] == "bytes=65536-255999"


@pytest.mark.parametrize(
    ("fault", "cause"), [("page", "log in"), ("hang up", "ConnectionError"), (503, "HTTP 503")]
)
def test_a_lasting_fault_is_named_after_the_last_retry(server, remote, fault, cause):
    server.faults["file"] = [fault] * 99
    with pytest.raises(RecapError, match=f"could not be downloaded.*{cause}"):
        download(remote)
    assert len(server.asked) == 1 + transfer.RETRY.total and not remote.path.exists()


def test_drops_do_not_use_up_the_retries_while_bytes_arrive(server, remote, monkeypatch):
    monkeypatch.setattr(transfer, "RETRY", transfer.RETRY.new(total=1))
    server.faults["file"] = ["drop"] * 3
    download(remote)
    assert remote.path.read_bytes() == BODY


def test_a_wrong_checksum_is_tried_once_more_and_never_kept(server, remote):
    server.faults["file"] = ["garble"] * 3
    with pytest.raises(RecapError, match="wrong md5"):
        download(remote)
    assert not remote.path.exists() and not remote.part.exists()
    download(remote)
    assert remote.path.read_bytes() == BODY
