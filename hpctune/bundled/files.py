"""Which files are bundled, and where. setup.py runs this, so it imports nothing of hpctune."""

from fnmatch import fnmatch
from pathlib import Path

FOLDERS = ("campaigns", "jobscripts", "spank_plugin")
PACKAGED = "hpctune/bundled/data"

_BESIDE_PACKAGE = Path(__file__).parents[2]
# An editable installation has no copy: it lies in the checkout.
ROOT = _BESIDE_PACKAGE / PACKAGED if (_BESIDE_PACKAGE / PACKAGED).is_dir() else _BESIDE_PACKAGE

# What running or installing an example leaves behind.
_LEFTOVERS = (".*", "*.h5", "*.h5.*", "*.so", "slurm-*.out", "__pycache__", "build", "*.egg-info")


def bundled_files(*folders: str) -> list[Path]:
    """As paths from ROOT."""
    found = (path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file())
    return sorted(
        path
        for path in (path.relative_to(ROOT) for path in found)
        if not any(fnmatch(part, pattern) for part in path.parts for pattern in _LEFTOVERS)
    )
