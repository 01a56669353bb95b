"""Build the wheel, by way of the sdist, and fail unless it holds exactly the source's files.

A subpackage that is missing from `packages` in pyproject.toml, or an asset missing from `package-data`, is otherwise
left out without a word. Usage: check_wheel.py PATH_OF_UV
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main(uv: str) -> None:
    expected = {f"sayso/{path.name}" for path in (ROOT / "sayso").iterdir() if path.is_file()}
    for folder in (path for path in (ROOT / "sayso").iterdir() if path.is_dir()):  # The symlinks too.
        files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        expected |= {path.relative_to(ROOT).as_posix() for path in files}
    with tempfile.TemporaryDirectory() as built:
        subprocess.run([uv, "build", "--quiet", "--python", sys.executable, "--out-dir", built, ROOT], check=True)
        with zipfile.ZipFile(next(Path(built).glob("*.whl"))) as wheel:
            held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    if held != expected:
        sys.exit(f"The wheel lacks {sorted(expected - held)}, and should not hold {sorted(held - expected)}.")
    print(f"The wheel holds all {len(held)} files.")


if __name__ == "__main__":
    main(sys.argv[1])
