"""Finding a repository's instruction files, and the code that each governs."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from pathspec import GitIgnoreSpec

from sayso.node.tools.importing.markdown import FRONT_MATTER

# Group 1 is the name that an agent looks for. The file governs the folder in front of that name.
_INSTRUCTIONS = re.compile(
    r"(?:^|/)("
    r"(?:\.(?:claude|gemini|codex)/)?(?:agents?|claude|gemini|qwen|warp)(?:\.local|\.override)?\.md"
    r"|conventions\.md|\.(?:cursorrules|windsurfrules|clinerules|roorules|goosehints|rules)"
    r"|\.github/copilot-instructions\.md|\.github/instructions/.+\.instructions\.md|\.junie/guidelines\.md"
    r"|(?:\.(?:cursor|claude|windsurf|roo|continue|amazonq|augment)/rules|\.clinerules|\.kiro/steering)"
    r"/(?:.+\.(?:mdc?|txt)|[^.]+)"
    r")$",
    re.IGNORECASE,
)
_VENDORED = {
    *(".git", ".hg", ".svn", ".tox", ".nox", ".venv", "venv", "site-packages", "__pycache__", "node_modules"),
    *("bower_components", "vendor", "vendored", "third_party", "third-party", "Pods"),
}
_GLOBS = re.compile(r"^(?:globs|applyTo|paths) *:(.*(?:\n *- .*)*)", re.MULTILINE)

Ignores = list[tuple[Path, GitIgnoreSpec]]


@dataclass(frozen=True)
class Scope:
    """The files in a folder and beneath it, whose names end in a certain way. With no folder, all files."""

    folder: PurePath | None = None
    ending: str = ""

    def overlaps(self, other: "Scope") -> bool:
        if not (self.ending.endswith(other.ending) or other.ending.endswith(self.ending)):
            return False
        if self.folder is None or other.folder is None:
            return True
        return self.folder.is_relative_to(other.folder) or other.folder.is_relative_to(self.folder)


def scopes(path: Path, head: str) -> frozenset[Scope]:
    """The code that a file governs. One whose name no agent looks for is taken to govern everything."""
    whole = (path.parent.resolve() / path.name).as_posix()  # A link governs the folder that it is in.
    known = _INSTRUCTIONS.search(whole)
    if not known:
        return frozenset([Scope()])
    folder = PurePath(whole[: known.start(1)])
    front = FRONT_MATTER.match(head)
    listed = _GLOBS.search(front[0]) if front and not re.search(r"(?m)^alwaysApply *: *true", front[0]) else None
    globs = re.findall(r"""(?:[^\s,"'\[\]{]|\{[^{}]*\})+""", listed[1]) if listed else []
    found = frozenset(scope for glob in globs if glob != "-" for scope in _of_glob(folder, glob))
    return found or frozenset([Scope(folder)])


def _of_glob(folder: PurePath, glob: str) -> Iterator[Scope]:
    """Errs towards more files: only the folders at the start and the extension at the end are used."""
    fixed = re.split(r"[*?{!]", glob)[0].rpartition("/")[0].lstrip("/")
    extensions = re.search(r"\*[^/]*\.(?:\{([\w,]+)\}|(\w+))$", glob) if not glob.startswith("!") else None
    endings = [f".{each}" for each in (extensions[1] or extensions[2]).split(",")] if extensions else [""]
    return (Scope(folder / fixed, ending) for ending in endings)


def repository_of(folder: Path) -> Path | None:
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def find(folder: Path) -> Iterator[Path]:
    """Shallowest first. An ignored file such as CLAUDE.local.md counts, since agents read it all the same."""
    real, root = folder.resolve(), repository_of(folder)
    ignores = _ignores(root, ".git/info/exclude") if root else []
    for above in reversed(real.parents):
        if root and above.is_relative_to(root):
            ignores += _ignores(above)
    waiting = [(real, ignores)]
    for here, inherited in waiting:
        ignores = inherited + _ignores(here)
        try:
            entries = sorted(os.scandir(here), key=lambda entry: entry.name)
        except PermissionError:
            continue
        for entry in entries:
            path = here / entry.name
            if entry.is_dir(follow_symlinks=False):
                if not _is_foreign(path) and (_holds_rules(path) or not _is_ignored(path, ignores)):
                    waiting.append((path, ignores))
            elif _INSTRUCTIONS.search(path.as_posix()) and _is_for_agents(path) and entry.is_file():
                yield folder / path.relative_to(real)


def _is_for_agents(path: Path) -> bool:
    """A page of the docs may well be called agents.md or gemini.md. Agents look for the name in capitals."""
    return path.suffix != ".md" or path.name.partition(".")[0].isupper() or _holds_rules(path.parent)


def _holds_rules(folder: Path) -> bool:
    tools = r"\.(?:cursor|claude|windsurf|roo|continue|amazonq|augment|kiro|junie|github|clinerules)"
    return bool(re.search(rf"/{tools}(?:/(?:rules|steering|instructions)(?:/.*)?)?$|/\.clinerules/", folder.as_posix()))


def _is_foreign(folder: Path) -> bool:
    """Vendored code, a virtual environment, a submodule or another working tree."""
    return folder.name in _VENDORED or any(os.path.lexists(folder / mark) for mark in (".git", "pyvenv.cfg"))


def _ignores(folder: Path, name: str = ".gitignore") -> Ignores:
    try:
        return [(folder, GitIgnoreSpec.from_lines((folder / name).read_text("utf-8-sig", "replace").splitlines()))]
    except (OSError, ValueError):
        return []


def _is_ignored(folder: Path, ignores: Ignores) -> bool:
    verdicts = (spec.check_file(f"{folder.relative_to(base).as_posix()}/").include for base, spec in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)
