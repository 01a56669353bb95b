"""Installing the peers, each into a folder of its own inside the work directory."""

import os
import subprocess
import sys
from pathlib import Path

from breaking.nodes import CannotRun
from run import ROOT, SCRIPTS, TOOLS

PINS = {
    "chroma": ["chromadb==1.5.9"],
    "mem0": ["mem0ai==2.2.1", "qdrant-client==1.21.0"],
    "libp2p": ["libp2p==0.8.1"],
}
SERF = "0.9.4"
RELEASE = "f45c34a"  # The commit of sayso's first release.


def python(work: Path, system: str) -> Path:
    if system not in PINS:
        return Path(sys.executable)
    folder, uv = work / "peers" / system, TOOLS / SCRIPTS / "uv"
    installed, interpreter, wanted = folder / "installed", folder / SCRIPTS / "python", " ".join(PINS[system])
    if not (interpreter.exists() and installed.exists() and installed.read_text() == wanted):
        print(f"  installing {wanted}", file=sys.stderr)
        _run(work, uv, "venv", "--quiet", "--clear", "--no-project", "--python", sys.executable, folder)
        _run(work, uv, "pip", "install", "--quiet", "--python", interpreter, *PINS[system])
        installed.write_text(wanted)
    return interpreter


def release(work: Path) -> Path:
    """The Python of an environment that has that commit, with the dependencies that it locked."""
    folder = work / "peers" / RELEASE
    installed, uv = folder / "installed", TOOLS / SCRIPTS / "uv"
    if not installed.exists():
        print(f"  installing sayso at {RELEASE}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        _run(ROOT, "git", "archive", "--output", folder / "source.tar", RELEASE)
        _run(folder, "tar", "-xf", "source.tar")
        _run(folder, "env", "UV_PROJECT_ENVIRONMENT=.venv", uv, "sync", "--frozen", "--no-dev", "-p", sys.executable)
        installed.touch()
    return folder / ".venv" / SCRIPTS / "python"


def serf(work: Path) -> dict[str, str]:
    """Debian's package, only unpacked: installing it would start a service that listens on every interface."""
    folder = work / "peers" / "serf"
    program = folder / "usr" / "bin" / "serf"
    if not program.exists():
        folder.mkdir(parents=True, exist_ok=True)
        # The pattern admits a rebuild of the same source, which is all that an archive may still have.
        _run(folder, "apt-get", "download", f"serf={SERF}*")
        _run(folder, "dpkg", "-x", max(folder.glob("serf_*.deb")), folder)
    # Debian's build reports an older version than it is.
    return {"program": str(program), "release": SERF}


def _run(folder: Path, *command: os.PathLike[str] | str) -> None:
    name = Path(command[0]).name
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900, check=False)
    except FileNotFoundError:
        raise CannotRun(f"installing it needs {name}") from None
    except subprocess.TimeoutExpired:
        raise CannotRun(f"{name} timed out") from None
    if done.returncode:
        raise CannotRun(f"{name} failed: {' '.join(done.stderr.split())[:200]}")
