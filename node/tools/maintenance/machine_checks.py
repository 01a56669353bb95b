"""The doctor's checks of what a node needs from this machine: private files, a fit disk and its models."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

from sayso.detect import loading
from sayso.detect.models import hub
from sayso.detect.models.transformer import MODEL_FILES, ONNX_FILES, model_file
from sayso.detect.settings import ContradictionSettings
from sayso.node.runtime.directory import Directory
from sayso.node.runtime.settings import Settings
from sayso.node.tools.maintenance.diagnosis import Diagnosis
from sayso.store.errors import Unavailable
from sayso.store.snapshot import SPARE_BYTES

_REMOTE = ("nfs", "nfs4", "cifs", "smb3", "9p", "fuse.sshfs", "ceph", "fuse.glusterfs")


def disk(directory: Directory) -> Iterator[Diagnosis]:
    """Who may read the data directory, and the disk beneath it."""
    with suppress(PermissionError):  # The directory's own finding says so.
        if directory.path.is_dir():
            if os.name == "posix":
                yield from _modes(directory)
            yield _room(directory)
            yield from _file_system(directory.path.resolve())


def _modes(directory: Directory) -> Iterator[Diagnosis]:
    private = (*directory.lasting_files, directory.database, Path(f"{directory.database}-lock"), directory.lock)
    files = {path: path.lstat() for path in private if not path.is_symlink() and path.exists()}
    folder = directory.path.stat()
    secret = (directory.node_key, directory.admin_key, directory.token, directory.api_key, directory.database)
    exposed = [
        path for path, found in files.items() if stat.S_IMODE(found.st_mode) & (0o66 if path in secret else 0o22)
    ]
    owner = files.get(directory.manifest, folder).st_uid
    strays = [path for path, found in files.items() if found.st_uid != owner]
    if exposed:
        within_reach = folder.st_mode & 0o11
        detail = f"the mode of {_names(exposed)} lets other users in"
        yield Diagnosis("files", "problem" if within_reach else "warning", detail, f"chmod 600 {_quoted(exposed)}")
    if folder.st_mode & 0o22:
        detail = "other users can replace the files in the directory"
        yield Diagnosis("files", "problem", detail, f"chmod 700 {_quoted([directory.path])}")
    if strays:
        detail = f"{_names(strays)}: owned by another user than the node's, who may be unable to open them"
        yield Diagnosis("files", "problem", detail, f"chown {owner} {_quoted(strays)}")
    if not (exposed or strays or folder.st_mode & 0o22):
        yield Diagnosis("files", "ok", "only their owner can read the keys and the memory")


def _room(directory: Directory) -> Diagnosis:
    free = shutil.disk_usage(directory.path).free
    size = directory.database.stat().st_size if directory.database.exists() else 0
    detail = f"{free / 1e6:,.0f} MB is free, and the database takes {size / 1e6:,.0f} MB"
    if free < SPARE_BYTES:
        remedy = "free some space: on a full disk the node reads, and refuses writes"
        return Diagnosis("disk", "problem", detail, remedy)
    if free < 2 * size + SPARE_BYTES:
        return Diagnosis("disk", "warning", detail, "`sayso verify` and `sayso rebuild` need twice the database's size")
    return Diagnosis("disk", "ok", detail)


def _file_system(path: Path) -> Iterator[Diagnosis]:
    with suppress(OSError):
        kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
        kind = next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), "")
        if kind in _REMOTE:
            yield Diagnosis("disk", "problem", f"LMDB is not safe on {kind}", "move the directory to a local disk")
        elif kind in ("tmpfs", "ramfs"):
            yield Diagnosis("disk", "warning", f"the directory is on {kind}, and will not outlast a reboot")


def _names(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths)


def _quoted(paths: list[Path]) -> str:
    return shlex.join(map(str, paths))


def models(settings: Settings) -> Iterator[Diagnosis]:
    """Whether the models that the settings name are here. None is loaded, downloaded or called."""
    embedding, contradiction = settings.embedding, settings.contradiction
    if not embedding.enabled:
        yield Diagnosis("models", "ok", "they are switched off, so none is needed")
        return
    if loading.names_a_factory(embedding.model):
        yield _factory(embedding.model, "embedding.model")
    else:
        yield _model_files(embedding.model, hub.EMBEDDER, ONNX_FILES, "embedding.model")
    if not contradiction.enabled or contradiction.classifier == "neutral":
        return
    if contradiction.classifier == "nli":
        yield _model_files(contradiction.model, hub.NLI, MODEL_FILES, "contradiction.model")
    elif contradiction.classifier == "llm":
        yield _endpoint(contradiction)
    elif loading.names_a_factory(contradiction.classifier):
        yield _factory(contradiction.classifier, "contradiction.classifier")
    else:
        remedy = "set contradiction.classifier to nli, llm, neutral or module:factory"
        yield Diagnosis("models", "problem", f"there is no classifier {contradiction.classifier!r}", remedy)


def _model_files(model: str, built_in: hub.Pinned, names: Sequence[str], setting: str) -> Diagnosis:
    try:
        if model == built_in.name:
            return _built_in(built_in, setting)
        folder = Path(os.path.expanduser(model))  # noqa: PTH111 - Path.expanduser raises on an unknown user.
        if not model or not folder.is_dir():
            detail = f"the model {model!r} is missing: it is neither built in nor a folder"
            return Diagnosis("models", "problem", detail, f"set {setting} to the model's folder, or to {built_in.name}")
        model_file(folder, names)
        if not (folder / "tokenizer.json").is_file():
            remedy = "copy it from the model's source"
            return Diagnosis("models", "problem", f"{folder} holds no tokenizer.json", remedy)
    except (Unavailable, OSError) as error:
        return Diagnosis("models", "problem", str(error))
    return Diagnosis("models", "ok", f"{folder} holds a model")


def _built_in(model: hub.Pinned, setting: str) -> Diagnosis:
    from huggingface_hub import constants

    paths = hub.in_cache(model)
    if missing := [name for name in model.files if name not in paths]:
        if constants.HF_HUB_OFFLINE:
            download = f"unset HF_HUB_OFFLINE, so that `sayso serve` can download it ({model.megabytes} MB)"
        else:
            download = f"`sayso serve` downloads it ({model.megabytes} MB) if it can reach {constants.ENDPOINT}"
        detail = f"the model {model.name} is missing: {constants.HF_HUB_CACHE} lacks {', '.join(missing)}"
        copy = f"copy {', '.join(model.files)} from {model.repository} to a folder, named in {setting}"
        return Diagnosis("models", "problem", detail, f"{download}; or {copy}")
    for name, path in paths.items():
        if hub.sha256(path) != model.files[name]:
            remedy = f"delete {path.resolve()}, and the next start downloads it again"
            return Diagnosis("models", "problem", f"{name} of the model {model.name} has the wrong checksum", remedy)
    return Diagnosis("models", "ok", f"{model.label} is in the cache, with the right checksums")


def _factory(reference: str, setting: str) -> Diagnosis:
    """Only the top package is looked for, since finding a module inside it would run the package."""
    package = reference.partition(":")[0].partition(".")[0]
    if find_spec(package) is None:
        remedy = f"install it, add its folder to PYTHONPATH, or change {setting}"
        return Diagnosis("models", "problem", f"the module of the model {reference} is missing", remedy)
    return Diagnosis("models", "ok", f"{package} is installed; only a start can try {reference}")


def _endpoint(settings: ContradictionSettings) -> Diagnosis:
    if not (settings.llm_url and settings.llm_model):
        remedy = "set contradiction.llm_url and contradiction.llm_model"
        return Diagnosis("models", "problem", "the llm classifier has no model to ask", remedy)
    if settings.llm_api_key_env and not os.environ.get(settings.llm_api_key_env):
        detail = "the variable that contradiction.llm_api_key_env names is not set here"
        return Diagnosis("models", "warning", detail, "set it where the node is started")
    return Diagnosis("models", "ok", f"the llm classifier is set to ask {settings.llm_model}; only a start can try it")
