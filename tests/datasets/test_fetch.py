"""Downloads of tiny stand-ins for the real archives, from a server on loopback."""

import hashlib
import io
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from sklearn_curl.datasets import _fetch, fetch_cifar100, fetch_imdb, fetch_wiki3029

QUIET = {"delay": 0, "verbose": False}
WIKI = {"any/Zoë.txt": "c\né\n".encode(), "any/.NET.txt": b"b\na\n", "any/._Zoë.txt": b"\0\xff"}


def pack(files, link=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        if link:
            member = tarfile.TarInfo("any/link")
            member.type, member.linkname = link, "../../.."
            tar.addfile(member)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    """Answers with the server's next fault, and once there is none with its archive."""

    def do_GET(self):
        self.server.n_requests += 1
        fault, body = self.server.faults.pop(0) if self.server.faults else None, self.server.body
        if isinstance(fault, int):
            self.send_error(fault)
        elif fault != "hang up":
            self.server.before_answer()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write({"cut": body[:20], "garble": body[::-1], None: body}[fault])

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Point every data set at this server, and shrink the sizes that they must have."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:

        def publish(body, checksum=True):
            server.body = body
            url = f"http://127.0.0.1:{server.server_port}/data.tar.gz"
            sha256 = hashlib.sha256(body).hexdigest() if checksum else None
            for name in ("_WIKI", "_CIFAR", "_IMDB"):
                archive = replace(getattr(_fetch, name), url=url, sha256=sha256)
                monkeypatch.setattr(_fetch, name, archive)

        server.publish, server.before_answer = publish, lambda: None
        server.faults, server.n_requests = [], 0
        publish(pack(WIKI), checksum=False)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(_fetch, "_WIKI_ARTICLES", 2)
        monkeypatch.setattr(_fetch, "_WIKI_SENTENCES", 2)
        monkeypatch.setattr(_fetch, "_CIFAR_IMAGES", {"train": 2, "test": 1})
        reviews = {name: dict.fromkeys(parts, 1) for name, parts in _fetch._IMDB_REVIEWS.items()}
        monkeypatch.setattr(_fetch, "_IMDB_REVIEWS", reviews)
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_wiki_is_downloaded_once_whatever_its_folder_is_called(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    for download in (True, False):
        wiki = fetch_wiki3029(download_if_missing=download, **QUIET)
        assert wiki.data == ["b", "a", "c", "é"]
        assert wiki.target.tolist() == [0, 0, 1, 1]
        assert wiki.target_names == [".NET", "Zoë"]
    assert server.n_requests == 1
    assert [path.name for path in tmp_path.iterdir()] == ["Wiki-3029"]


def test_cifar_planes_become_pixels(server, tmp_path):
    records = np.zeros((2, 3074), np.uint8)
    records[:, :2] = [[19, 1], [4, 0]]
    records[1, 2 + 2 * 1024 + 5 * 32 + 7] = 255  # blue, row 5, column 7
    files = {
        "train.bin": records.tobytes(),
        "test.bin": records[1].tobytes(),
        "fine_label_names.txt": b"apple\nbee\n\n",
    }
    server.publish(pack({f"cifar-100-binary/{name}": body for name, body in files.items()}))
    train = fetch_cifar100(data_home=tmp_path, **QUIET)
    assert (train.data.shape, train.data.dtype) == ((2, 32, 32, 3), np.uint8)
    assert np.argwhere(train.data).tolist() == [[1, 5, 7, 2]]
    assert (train.target.tolist(), train.coarse_target.tolist()) == ([1, 0], [19, 4])
    assert train.target_names == ["apple", "bee"]
    assert fetch_cifar100(subset="test", data_home=tmp_path).target.tolist() == [0]

    (tmp_path / "cifar-100-binary/train.bin").write_bytes(records[0].tobytes())
    with pytest.raises(OSError, match=r"damaged.*train\.bin.*Remove it"):
        fetch_cifar100(data_home=tmp_path)


def test_imdb_subsets(server, tmp_path):
    parts = ["train/neg", "train/pos", "train/unsup", "test/neg", "test/pos"]
    server.publish(pack({f"aclImdb/{p}/0_1.txt": f"{p}<br />end".encode() for p in parts}))
    for subset in ("train", "test"):
        imdb = fetch_imdb(subset=subset, data_home=tmp_path, **QUIET)
        assert imdb.data == [f"{subset}/neg\nend", f"{subset}/pos\nend"]
        assert [imdb.target_names[c] for c in imdb.target] == ["neg", "pos"]
    unlabeled = fetch_imdb(subset="unlabeled", data_home=tmp_path)
    assert (unlabeled.data, unlabeled.target) == (["train/unsup\nend"], None)


def test_nothing_is_requested_or_written_without_need(server, tmp_path):
    with pytest.raises(OSError, match="download_if_missing=True"):
        fetch_imdb(data_home=tmp_path / "typo", download_if_missing=False)
    with pytest.raises(ValueError, match="subset must be 'train', 'test'"):
        fetch_cifar100(subset="all", data_home=tmp_path)
    assert server.n_requests == 0
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("verbose", [False, True])
def test_verbose_says_that_a_download_starts(tmp_path, capsys, verbose):
    fetch_wiki3029(data_home=tmp_path, verbose=verbose)
    assert ("Downloading" in capsys.readouterr().err) == verbose


@pytest.mark.parametrize("fault", [503, 429, "cut"])
def test_passing_faults_are_retried(server, tmp_path, fault):
    server.faults = [fault, fault]
    with pytest.warns(UserWarning, match="Retry"):
        assert len(fetch_wiki3029(data_home=tmp_path, n_retries=2, **QUIET).data) == 4
    assert server.n_requests == 3


@pytest.mark.parametrize(
    ("fault", "message"),
    [(404, "404"), ("hang up", "closed"), ("cut", "only 20"), ("garble", "SHA256")],
)
def test_lasting_faults_leave_nothing_behind(server, tmp_path, fault, message):
    server.publish(pack(WIKI))
    server.faults = [fault]
    with pytest.raises(OSError, match=f"{message}.*unpack http"):
        fetch_wiki3029(data_home=tmp_path, n_retries=0, **QUIET)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("make_body", "message"),
    [
        (lambda home: pack({**WIKI, "../../escaped": b"x"}), "outside its folder"),
        (lambda home: pack({**WIKI, str(home / "escaped"): b"x"}), "outside its folder"),
        (lambda home: pack(WIKI, link=tarfile.SYMTYPE), "not a plain file"),
        (lambda home: pack(WIKI, link=tarfile.LNKTYPE), "not a plain file"),
        (lambda home: pack({**WIKI, "any/large": bytes(20_000)}), "content exceeds"),
        (lambda home: b"<html>Moved</html>", "not a sound"),
        (lambda home: pack(WIKI)[:-8] + bytes(8), "not a sound"),
        (lambda home: pack({"any/a.txt": b"a\nb\n"}), "1 text files, not 2"),
        (lambda home: pack({**WIKI, "any/.NET.txt": b"a\n"}), "2 sentences"),
    ],
)
def test_wrong_archives_leave_nothing_behind(server, tmp_path, monkeypatch, make_body, message):
    monkeypatch.setattr(_fetch, "_MAX_BYTES", 10_000)
    server.publish(make_body(tmp_path), checksum=False)
    with pytest.raises(OSError, match=message):
        fetch_wiki3029(data_home=tmp_path, **QUIET)
    assert not any(tmp_path.iterdir())


def test_a_silent_server_is_given_up_on(server, tmp_path, monkeypatch):
    monkeypatch.setattr(_fetch, "_TIMEOUT", 0.05)
    has_given_up = threading.Event()
    server.before_answer = has_given_up.wait
    try:
        with pytest.raises(OSError, match=r"timed out.*unpack http"):
            fetch_wiki3029(data_home=tmp_path, n_retries=0, **QUIET)
    finally:
        has_given_up.set()
    assert not any(tmp_path.iterdir())


def test_an_interrupt_leaves_nothing_behind(tmp_path, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(_fetch.shutil, "copyfileobj", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fetch_wiki3029(data_home=tmp_path, **QUIET)
    assert not any(tmp_path.iterdir())


def test_two_downloads_at_once_both_succeed(server, tmp_path):
    server.before_answer = threading.Barrier(2, timeout=30).wait
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(fetch_wiki3029, data_home=tmp_path, **QUIET) for _ in range(2)]
    assert [len(job.result().data) for job in jobs] == [4, 4]
    assert [path.name for path in tmp_path.iterdir()] == ["Wiki-3029"]
