"""Downloads, from a server on this machine's loopback that answers as the Hub does."""

import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from kerasrepr.errors import InputError
from kerasrepr.weights import CATALOGUE
from kerasrepr.weights.download import download

RIGHT = b"the published weights"
ENTRY = replace(CATALOGUE["resnet18.a1_in1k"], sha256=hashlib.sha256(RIGHT).hexdigest())
UNPINNED = replace(ENTRY, revision="main", sha256="")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    state = SimpleNamespace(status=200, content=RIGHT, commit=ENTRY.revision, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.asked.append(self.path)
            self.send_response(state.status)
            self.send_header("X-Repo-Commit", state.commit)
            self.send_header("ETag", hashlib.sha256(state.content).hexdigest())
            self.send_header("Content-Length", len(state.content))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(state.content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "ENDPOINT": state.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": state.url + "/{repo_id}/resolve/{revision}/{filename}",
        }
        for name, value in settings.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setenv("KERASREPR_CACHE", str(tmp_path / "ours"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield state
        server.shutdown()


def test_the_pinned_revision_is_fetched_once_and_only_kept_if_right(hub):
    hub.content = b"something else"
    for _ in range(2):
        with pytest.raises(InputError, match="not the published one"):
            download(ENTRY)
    hub.content = RIGHT
    assert download(ENTRY).read_bytes() == RIGHT
    assert set(hub.asked) == {f"/timm/resnet18.a1_in1k/resolve/{ENTRY.revision}/model.safetensors"}
    hub.asked.clear()
    assert download(ENTRY).read_bytes() == RIGHT and not hub.asked


def test_the_same_file_cached_from_another_revision_needs_no_network(hub):
    hub.commit = "0" * 40
    download(UNPINNED)
    hub.asked.clear()
    assert download(ENTRY).read_bytes() == RIGHT and not hub.asked


def test_another_cached_file_serves_only_until_the_pinned_one_can_be_had(hub, caplog):
    hub.commit, hub.content = "0" * 40, b"earlier weights"
    download(UNPINNED)
    hub.status = 403
    assert download(ENTRY).read_bytes() == b"earlier weights" and "another revision" in caplog.text
    hub.status, hub.commit, hub.content = 200, ENTRY.revision, RIGHT
    assert download(ENTRY).read_bytes() == RIGHT


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_refusal_is_named(hub, status):
    hub.status = status
    for entry in (ENTRY, replace(ENTRY, repository="", file=f"{hub.url}/net.pth")):
        with pytest.raises(InputError, match=f"the server answered HTTP {status}"):
            download(entry)


def test_a_failure_outside_the_hub_is_explained_in_a_new_process(python, tmp_path):
    script = """
import dataclasses, sys
from kerasrepr.errors import InputError
from kerasrepr.weights import CATALOGUE
from kerasrepr.weights.download import download
try:
    download(dataclasses.replace(CATALOGUE["alexnet_tv.tv_in1k"], file=sys.argv[1]))
except InputError as error:
    print(error)
"""
    assert "Could not download" in python(script, (tmp_path / "missing.pth").as_uri())
