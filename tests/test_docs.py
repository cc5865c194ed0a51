"""The manual's Python examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from kerasrepr_apps.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), {})


@every_page
def test_the_commands_use_real_options(page):
    for block in blocks(page, "sh"):
        for line in re.findall(r"^\s*kerasrepr (.*)", block.replace("\\\n", " "), re.MULTILINE):
            name, *words = shlex.split(line, comments=True)
            known = {option for parameter in main.get_command(None, name).params for option in parameter.opts}
            assert {word for word in words if word.startswith("--")} <= known | {"--no-mirror"}, line


@every_page
def test_the_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([\w./-]+)[#)]", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
