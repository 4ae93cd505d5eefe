"""The examples of the README, the manual and the docstrings run."""

import doctest
import importlib
import re
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from nosmooth.training import loop

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("nosmooth/**/*.py"))
    if ">>>" in path.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def _short_fits_in_an_empty_folder(monkeypatch, tmp_path):
    def train(*args, options, train=loop.train, **kwargs):
        return train(*args, options=replace(options, max_steps=20, deadline=None), **kwargs)

    monkeypatch.setattr(loop, "train", train)
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_the_readme_has_an_example():
    assert ROOT / "README.md" in PAGES


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page):
    namespace = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("module", MODULES)
def test_docstring_examples_print_what_they_show(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert (failed, attempted > 0) == (0, True)
