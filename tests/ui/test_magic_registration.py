import subprocess
import sys


def test_magic_needs_no_load_ext(tmp_path):
    """A new process, because the magic is registered by the first import."""
    code = "from gsa_widgets import Study\n%gsa --help"
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "-c", code]
    assert "--output" in subprocess.check_output(command, text=True)
