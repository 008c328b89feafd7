"""Finding the Python in which Lava runs, and installing Lava in our own."""

import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from kgc.hardware.errors import ChipError

VARIABLE = "KGC_LAVA_PYTHON"
VERSION = "0.10.0"
WHEEL_SHA256 = "d646723e888a72868dac77d31beee3eef1f540366a8c1a8578a2dc3302470926"


def named_python() -> str | None:
    """Give the interpreter that the user named for Lava, as they wrote it."""
    return os.environ.get(VARIABLE) or None


def lava_installed() -> bool:
    """Tell whether kgc's own Python has Lava."""
    return all(importlib.util.find_spec(name) for name in ("lava", "lava.magma"))


def lava_available() -> bool:
    """Tell whether Lava is ours, or the user has said where it is."""
    return bool(named_python()) or lava_installed()


def lava_python() -> str:
    """Find the interpreter for the worker."""
    if name := named_python():
        if found := shutil.which(os.path.expanduser(name)):
            return found
        raise unusable_python("no program of that name can be run")
    if not lava_installed():
        raise ChipError(
            "Lava is not installed. `kgc setup` installs it. "
            "Until then, --engine event gives the same spikes."
        )
    return sys.executable


def unusable_python(cause: str) -> ChipError:
    return ChipError(
        f"{VARIABLE} names {named_python()}, which cannot run Lava: {cause}. Name the `python` of "
        f"a Python 3.10 environment with lava-nc {VERSION}, or unset it to use kgc's own."
    )


def install_lava() -> bool:
    """Install the pinned wheel in kgc's own Python. Gives False if it was there already."""
    versions = [each.version for each in importlib.metadata.distributions(name="lava-nc")]
    if lava_installed() and versions[:1] == [VERSION]:
        return False
    # Its pins of Python 3.10 and NumPy 1 are left out; kgc depends on all that it imports.
    options = "--no-deps", "--ignore-requires-python", "--only-binary=:all:", "--force-reinstall"
    with tempfile.TemporaryDirectory(prefix="kgc-") as folder:
        # pip takes a hash only from a file.
        pinned = Path(folder, "requirements.txt")
        pinned.write_text(f"lava-nc=={VERSION} --hash=sha256:{WHEEL_SHA256}\n")
        command = [sys.executable, "-P", "-m", "pip", "install", "--no-input", "-q", *options]
        done = subprocess.run([*command, "-r", pinned], capture_output=True, text=True)
    if done.returncode:
        said = "\n".join(done.stderr.strip().splitlines()[-8:])
        raise ChipError(f"pip could not install lava-nc {VERSION} in {sys.prefix}:\n{said}")
    importlib.invalidate_caches()
    return True
