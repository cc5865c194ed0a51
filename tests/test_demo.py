import os
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from kerasrepr import demo


@pytest.fixture(scope="module")
def model(by_colour):
    return by_colour(("<script>", "${green}", "blue"))


def test_names_stay_text_and_a_file_that_is_no_image_gets_its_reason(model, colours):
    answers = demo.Answers(model)
    shown = answers("<b>.png", (colours / "red" / "0-0.png").read_bytes())
    assert "<h2>&lt;script&gt;</h2>" in shown and "data:image/png" in shown
    assert not any(markup in shown for markup in ("<script", "<b>", "${"))
    assert "notes.txt is not an image" in answers("notes.txt", b"hello")


def test_it_listens_on_loopback_limits_uploads_and_keeps_none(model, monkeypatch):
    monkeypatch.setattr(demo, "MOST_MEGABYTES", 1)
    with demo.served(model) as address, httpx.Client(base_url=address, trust_env=False) as client:
        sockets = [each for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN]
        assert {each.laddr.ip for each in sockets if each.laddr.port == urlsplit(address).port} == {
            "127.0.0.1"
        }
        assert client.get("config").json()["analytics_enabled"] is False
        small, large = (
            client.post("gradio_api/upload", files={"files": ("a.png", bytes(size))}) for size in (10, 2**21)
        )
        assert large.status_code == 413
        assert (upload := Path(small.json()[0])).is_file()
    assert not upload.exists() and "GRADIO_TEMP_DIR" not in os.environ
