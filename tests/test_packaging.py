"""The package installs from git on a machine without Node, and works outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
USAGE_SCRIPT = """
import gsa_widgets
explorer = gsa_widgets.GSAExplorer(lambda x: x[:, 0], {"a": (0, 1), "b": (0, 1)}, methods=["sobol"])
explorer.wait()
print(gsa_widgets.__file__, explorer.results["sobol"].ST.idxmax().item(), len(str(explorer._esm)))
"""


@pytest.mark.skipif(not (ROOT / ".git").exists() or os.name == "nt", reason="needs a POSIX clone")
def test_wheel_built_from_git_without_node_has_working_widget(tmp_path):
    bin_directory = tmp_path / "bin"
    bin_directory.mkdir()
    for name in ("git", "sh", "env", "uname", "dirname"):
        (bin_directory / name).symlink_to(shutil.which(name))
    environment = os.environ | {"PATH": str(bin_directory)}
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", f"git+{ROOT.as_uri()}"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("gsa_widgets-*.whl"))) as wheel:
        wheel.extractall(site)
    assert (site / "gsa_widgets" / "py.typed").exists()
    environment["PYTHONPATH"] = str(site)
    stdout = subprocess.check_output(
        [sys.executable, "-c", USAGE_SCRIPT], cwd=tmp_path, env=environment
    )
    package_path, top_input, bundle_size = stdout.decode().splitlines()[-1].rsplit(maxsplit=2)
    assert Path(package_path).is_relative_to(site)
    assert top_input == "a"
    assert 20_000 < int(bundle_size) < 300_000
