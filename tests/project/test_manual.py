import os
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import typer
from support import ROOT, SMALL, merge_studies

import sweep
from sweep.cli.app import app
from sweep.config.study import Study, parse_study

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def clone(tmp_path):
    """A directory with the files of a clone that the examples read."""
    bundled = Path("sweep", "data", "bundled")
    (tmp_path / bundled).mkdir(parents=True)
    (tmp_path / bundled / "heart.csv").write_bytes((ROOT / bundled / "heart.csv").read_bytes())
    return tmp_path


def test_tutorial_runs(clone):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(
        ["bash", "-ec", "".join(extract_code_blocks(DOCS / "tutorial.md", "sh"))],
        cwd=clone,
        env=environment,
        check=True,
    )
    assert pd.read_csv(clone / "risks.csv").shape == (83, 4)
    assert (clone / "results" / "other" / "report.html").exists()


def test_python_examples_run(clone, monkeypatch):
    monkeypatch.chdir(clone)
    names = {}
    exec("".join(extract_code_blocks(DOCS / "python.md", "python")), names)
    assert names["search"].best_score_ > 0.7


def test_toml_examples_are_valid():
    examples = [tomllib.loads(block) for page in PAGES for block in extract_code_blocks(page, "toml")]
    assert examples
    for example in examples:
        parse_study(merge_studies(SMALL, example if set(example) <= set(Study.model_fields) else {"data": example}))


def test_key_reference_is_current():
    expected = runpy.run_path(DOCS / "make_keys.py")["render_key_reference"]()
    assert (DOCS / "keys.md").read_text(encoding="utf-8") == expected, "Run python docs/make_keys.py"


def list_documented_text(page, name):
    """Return the parts of commands.md that are about the command `name`: its table rows, section and paragraphs."""
    rows = re.findall(rf"^\| `sweep {name}[ `].*", page, re.MULTILINE)
    sections = re.findall(rf"^## {name}\b(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)
    paragraphs = [
        text for text in page.split("\n\n") if f"`{name}`" in text.partition(" take ")[0] and " take " in text
    ]
    return rows + sections + paragraphs


@pytest.mark.parametrize("name", [name for name, command in COMMANDS.items() if not command.hidden])
def test_each_option_is_documented_with_its_command(name):
    text = " ".join(list_documented_text((DOCS / "commands.md").read_text(encoding="utf-8"), name))
    assert f"`sweep {name}" in text
    documented = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))
    options = [parameter.opts for parameter in COMMANDS[name].params if parameter.opts[0].startswith("-")]
    assert [spellings for spellings in options if not documented & set(spellings)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_version_is_consistent(run_cli):
    assert run_cli("--version").out == f"sweep {sweep.__version__}\n"
    assert f"\nversion: {sweep.__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {sweep.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()
