import sys
import textwrap
import tomllib

import pytest

from hpctune.plugins.loading import find_plugin
from hpctune.spec.schema import Executable

from support import ROOT

EXAMPLE = ROOT / "campaigns/plugins/python"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes entry points known as pip would, in a folder of their own."""

    def install(name, groups):
        metadata = tmp_path / "site" / f"{name.replace('-', '_')}-1.0.dist-info"
        metadata.mkdir(parents=True)
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        lines = []
        for group, entries in groups.items():
            lines += [f"[{group}]", *(f"{key} = {target}" for key, target in entries.items())]
        (metadata / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(metadata.parent)
        return metadata.parent

    return install


@pytest.fixture
def example(install, monkeypatch):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    install(project["name"], project["entry-points"])
    monkeypatch.syspath_prepend(EXAMPLE)
    return lambda kind, name: find_plugin(kind, name, EXAMPLE, ())


@pytest.fixture
def function(install, tmp_path):
    """A Python plug-in `mine` with this body."""

    def function(kind, body, top=""):
        site = install("mine", {f"hpctune.{kind}": {"mine": "my_plugin:run"}})
        body = textwrap.indent(textwrap.dedent(body), "    ")
        (site / "my_plugin.py").write_text(f"import os, sys\n{top}\ndef run(tables):\n{body}\n")
        return find_plugin(kind, "mine", tmp_path, ())

    yield function
    sys.modules.pop("my_plugin", None)


@pytest.fixture
def script(project):
    """An executable plug-in `./mine` with this shell text."""

    def script(kind, text, timeout=60):
        project.write(f"#!/bin/sh\n{text}\n", "mine", executable=True)
        return find_plugin(kind, Executable(command="./mine", timeout=timeout), project.folder, ())

    return script
