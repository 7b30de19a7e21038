"""The npm packages of tests/package.json, which `npm install --prefix tests` installs."""

import os
from pathlib import Path

import pytest

MODULES = Path(__file__).parents[1] / "node_modules"


def skip_unless_ci(reason):
    """A missing tool skips a test on a developer's machine, but must never pass unnoticed in CI."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def package_folder(name):
    folder = MODULES / name
    if not folder.is_dir():
        skip_unless_ci(f"The npm package {name} is missing. Run: npm install --prefix tests")
    return folder
