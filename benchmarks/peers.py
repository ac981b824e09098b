"""The other libraries, each installed in an environment of its own."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORK = HERE / ".work"
WORK.mkdir(exist_ok=True)
TORCH = "torch==2.13.0"
REQUIREMENTS = {
    "irspack": ["irspack==0.5.2", "optuna"],
    "implicit": ["implicit==0.7.3"],
    "lenskit": ["lenskit==2026.4.0", TORCH],
    "rectools": ["rectools[torch]==0.19.0", "lightgbm[scikit-learn]==4.7.0", TORCH],
    "recbole": ["recbole==1.2.1", "numpy<2", "pandas<2.3", "setuptools<80", TORCH],
    "cornac": ["cornac==3.0.1", "flask", "gunicorn", "pandas", TORCH],
}
# LensKit needs Python 3.12.5 or later.
PYTHONS = {"lenskit": os.environ.get("LENSKIT_PYTHON", "python3.13")}


def python_of(library: str) -> Path:
    """The interpreter that has `library`, installing it on first use."""
    if library not in REQUIREMENTS:
        return Path(sys.executable)
    home, wanted = WORK / library, REQUIREMENTS[library]
    python, stamp = home / "bin" / "python", home / "installed.txt"
    if not stamp.exists() or stamp.read_text().split() != wanted:
        print(f"Installing {' '.join(wanted)}", file=sys.stderr)
        subprocess.run([PYTHONS.get(library, sys.executable), "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qq", *wanted], check=True)
        stamp.write_text(" ".join(wanted))
    return python
