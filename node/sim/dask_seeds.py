"""Many seeds of one scenario, on a Dask cluster. It needs the `dask` extra.

A task carries the whole scenario, so a worker reads none of the caller's files. A trace replays only on the code that
made it, so every task first compares the worker's sayso with the caller's: workers may join at any time.
"""

import logging
import pickle
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError
from functools import cache, partial
from hashlib import sha256
from importlib import import_module
from itertools import islice
from pathlib import Path

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, get_worker

from sayso.node.sim.scenario import Scenario
from sayso.node.sim.seeds import Verdict, verdict_of
from sayso.store.errors import Invalid, Refused, SaysoError, Unavailable

AHEAD = 4096  # Seeds submitted and not yet reported. Higher keeps more workers busy, and takes the scheduler's memory.
POLL_S = 1.0

_one_at_a_time = threading.Lock()  # A worker's threads would only share one core, and multiply the memory.


def play_each(name: str, scenario: Scenario, seeds: range, address: str) -> Generator[Verdict, None, None]:
    """In the order of the seeds. Closing the generator cancels the rest, even those that have begun."""
    task, unsent = _task(build(), pickle.dumps((name, scenario))), iter(seeds)
    patience_s = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # It would repeat the errors below, as tracebacks.
    try:
        client = Client(address, timeout=patience_s, set_as_default=False)  # type: ignore[no-untyped-call]
    except (ValueError, TypeError, RuntimeError) as error:
        raise Invalid(
            f"cannot use {address!r} as a Dask scheduler's address, such as tcp://host:8786: {error}"
        ) from None
    except (OSError, ImportError) as error:
        raise Unavailable(f"cannot reach a Dask scheduler at {address}: {error or 'it did not answer'}") from None
    with client:
        submit = partial(client.submit, task, pure=False)
        sent: deque[Future[Verdict]] = deque()
        for seed in seeds:
            sent += (submit(each, priority=-each) for each in islice(unsent, AHEAD - len(sent)))
            try:
                verdict = _result(client, sent.popleft(), patience_s)
            except KilledWorker as error:  # Dask has tried it on others, so the seed is the likely cause.
                killed = f"{error.allowed_failures + 1} Dask workers died while running it, perhaps for lack of memory"
                verdict = Verdict(seed, False, 0, "", [killed])
            except (CancelledError, OSError):
                raise Unavailable(f"the Dask scheduler at {address} was lost, at seed {seed}") from None
            except ImportError as error:
                raise Refused(str(error), "dask_worker") from None
            yield verdict


def _result(client: Client, future: "Future[Verdict]", patience_s: float) -> Verdict:
    """A cluster that scales with its load has no workers at first, and one that died may be replaced."""
    alone_s = 0.0
    while alone_s < patience_s:
        try:
            return future.result(POLL_S)
        except TimeoutError:
            alone_s = 0.0 if client.scheduler_info(n_workers=0)["n_workers"] else alone_s + POLL_S
    raise Unavailable(f"the Dask scheduler has had no workers for {alone_s:g} s: start some with `dask worker`")


def _task(wanted: str, packed: bytes) -> Callable[[int], Verdict]:
    """A nested function travels as code. So the scheduler needs no sayso, and a worker that lacks it can say so."""

    def sayso_seed(seed):  # type: ignore[no-untyped-def]  # A type of ours would have to travel with it.
        try:
            here = import_module("sayso.node.sim.dask_seeds")
            has = f"another version of sayso ({here.build()})"
        except ImportError as error:
            here, has = None, "no sayso" if error.name == "sayso" else f"another version of sayso ({error})"
        if here is None or here.build() != wanted:
            raise ImportError(
                f"the Dask worker {get_worker().address} has {has}. So that a seed replays here, "
                f"install this one ({wanted}) on every worker, and restart it"
            )
        return here.play_on_a_worker(packed, seed)

    return sayso_seed


def play_on_a_worker(packed: bytes, seed: int) -> Verdict:
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def stop_if_cancelled(stage: str, done: float) -> None:
        if task.state == "cancelled":  # Dask cannot interrupt a thread, and a large run takes minutes.
            raise SaysoError("the seed was cancelled")

    name, scenario = pickle.loads(packed)
    with _one_at_a_time:
        return verdict_of(name, scenario, seed, stop_if_cancelled)


@cache
def build() -> str:
    """Names the code that a run depends on. Many commits share one version number."""
    digest = sha256()
    for package in ("store", "trust", "gossip", "detect", "node"):
        (folder,) = map(Path, import_module(f"sayso.{package}").__path__)
        files = [*folder.rglob("*.py"), *folder.rglob("*.safetensors")]
        for name in sorted(file.relative_to(folder).as_posix() for file in files):
            digest.update(f"{package}/{name}\0".encode() + (folder / name).read_bytes().replace(b"\r\n", b"\n"))
    return f"source {digest.hexdigest()[:12]} on Python {sys.version_info.major}.{sys.version_info.minor}"
