"""The Python clients, against a node in another process and one in this."""

import asyncio
import inspect
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
import trio

import sayso
from sayso import AsyncClient, Client, Draft
from sayso.node.core.operations import OPERATIONS
from tests.support import cluster
from tests.support.processes import NO_MODELS, STANDINS, Processes

EMBEDDED = cluster.LOOPBACK | cluster.NO_MODELS


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with closing(Processes(tmp_path_factory.mktemp("client"))) as processes:
        yield processes.found("a", *STANDINS)


@pytest.fixture
def client(node):
    with Client(node.path) as connected:
        yield connected


def test_both_clients_have_every_operation_with_its_signature():
    for name in OPERATIONS:
        signatures = {str(inspect.signature(getattr(each, name))) for each in (sayso.Node, Client, AsyncClient)}
        assert len(signatures) == 1


def test_a_client_finds_the_node_past_a_proxy_and_imports_nothing_heavy(node):
    heavy = {"numpy", "trio", "onnxruntime", "lmdb", "cryptography", "tenacity"}
    program = f"import sayso, sys; print(sayso.Client().status().node, {heavy} & sys.modules.keys())"
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = os.environ | dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY"), address)
        environment |= {"SAYSO_DIR": str(node.path), "NO_PROXY": "", "no_proxy": ""}
        assert subprocess.check_output([sys.executable, "-c", program], env=environment, timeout=60) == b"a set()\n"


def test_results_are_typed_and_filters_cross_the_wire(client):
    written = client.add(
        "Typed 数据", namespace="typed", tags=["a b", "c&d"], metadata={"k": [1, {"x": None}]}, value=2**70
    )
    assert (type(written), written.value, written.written_at.tzinfo) == (sayso.Written, 2**70, UTC)
    wanted = {
        "tags": ["c&d", "a b"],
        "metadata": {"k": [1, {"x": None}]},
        "since": datetime(2020, 1, 1, tzinfo=UTC),
        "latest": True,
    }
    assert client.cells(**wanted) == [client.get(written.id[:8])]
    assert [type(hit) for hit in client.search("typed", **wanted)] == [sayso.Hit]
    results = client.add_each(
        [Draft("Fine", namespace="typed"), Draft("Loud", salience=7), Draft("Odd", type="opinion")]
    )
    assert [each.error and each.error.message.partition(":")[0] for each in results] == [None, "salience", "type"]


def test_an_item_that_cannot_be_sent_fails_alone(client):
    results = client.add_each([Draft("NaN", value=float("nan")), Draft("Sent", namespace="each"), Draft("\ud800")])
    assert [each.cell and each.cell.text for each in results] == [None, "Sent", None]


def test_errors_are_typed(client, node, tmp_path):
    own = client.add("Mine", namespace="errors")
    cases = [
        (sayso.NotFound, lambda: client.get("f" * 64)),
        (sayso.TooLarge, lambda: client.add("x" * 20_000)),
        (sayso.Invalid, lambda: client.add("x", value=float("nan"))),
        (sayso.Invalid, lambda: client.add("x", tags="one")),
        (sayso.Invalid, lambda: client.cells(tags="one")),
        (sayso.Invalid, lambda: Client(node.path, token="caf\xe9").status()),
        (sayso.Invalid, lambda: client.add_many([Draft("x", metadata={"k": object()})])),
        (sayso.Invalid, lambda: Client(url="localhost:7471", token="t")),
        (sayso.Unauthorized, Client(node.path, token="wrong").status),
        (sayso.Unavailable, Client(tmp_path, retry_for=0).status),
        (TypeError, lambda: client.add("x", colour="red")),
    ]
    for error, attempt in cases:
        with pytest.raises(error):
            attempt()
    with pytest.raises(sayso.Refused) as refused:
        client.confirm(own.id)
    assert refused.value.reason == "own_cell"


def test_a_write_whose_answer_is_lost_is_made_once(client, node):
    """The relay passes the first request on, lets the cell be retracted, and hangs up without answering."""
    upstream = ("127.0.0.1", int(client.status().api.rpartition(":")[2]))

    def relay():
        for attempt in range(2):
            with listening.accept()[0] as caller, socket.create_connection(upstream) as there:
                for source, sink in ((caller, there), (there, caller)):
                    data = b""
                    while not data.endswith(b"}"):
                        data += source.recv(65536)
                    if attempt == 0 and sink is caller:
                        client.retract(client.cells(namespace="retry")[0].id)
                    else:
                        sink.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listening, ThreadPoolExecutor() as pool:
        listening.settimeout(60)
        relaying = pool.submit(relay)
        url, token = f"http://127.0.0.1:{listening.getsockname()[1]}", (node.path / "token").read_text()
        with Client(url=url, token=token) as flaky:
            assert flaky.add("Only once", namespace="retry").status == "retracted"
        relaying.result()
    assert len(client.cells(namespace="retry", withdrawn=True)) == 1


def test_a_client_follows_a_node_that_restarts_on_another_port(processes):
    node = processes.found("a", *NO_MODELS)
    with Client(node.path, retry_for=100) as client, ThreadPoolExecutor() as pool:
        before = client.status().api
        node.kill()
        with socket.create_server(("127.0.0.1", int(before.rpartition(":")[2]))):
            writing = pool.submit(client.add, "While it was down")
            node.start()
            assert writing.result().created
            assert client.status().api != before


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: client.add(f"Thread{number}", namespace="threads"), range(40)))
    assert len(client.cells(namespace="threads")) == 40


def test_a_forked_process_shares_a_client_and_none_of_its_connections(node):
    program = """
import os, sayso
client = sayso.Client(retry_for=0, timeout=30)
cells = [client.add(text, namespace="forked").id for text in ("Parent", "Child")]
child = os.fork()
own = cells[child == 0]
assert {client.get(own).id for _ in range(100)} == {own}
assert child == 0 or os.waitpid(child, 0)[1] == 0
"""
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"SAYSO_DIR": str(node.path)}, check=True, timeout=120
    )


def test_status_is_asked_for_without_the_libraries_of_the_full_client(node):
    heavy = {"http.client", "msgspec", "ssl"}
    program = f"""
import sys
from sayso.node.commands.main import sayso
sayso(["status", "--json", "--dir", sys.argv[1]], standalone_mode=False)
print({heavy} & sys.modules.keys())
"""
    printed = subprocess.check_output([sys.executable, "-c", program, node.path], text=True, timeout=60)
    assert ('"node": "a"' in printed, printed.splitlines()[-1]) == (True, "set()")


@pytest.mark.parametrize("run", [lambda main: asyncio.run(main()), trio.run], ids=["asyncio", "trio"])
def test_the_async_client_and_its_watch(node, client, run, request):
    agent = request.node.callspec.id

    async def main():
        async with AsyncClient(node.path, agent=agent) as memory:
            await memory.add_beacon(agent)
            client.add_many([Draft(f"{agent} first"), Draft(f"{agent} second")])
            async for notice in memory.watch():
                if notice.cell.text.endswith("second"):
                    break
            return [each.cell.text for each in (await memory.inbox()).notices]

    assert run(main) == [f"{agent} second"]
    with Client(node.path, agent=agent) as again:
        assert next(again.watch()).cell.text == f"{agent} second"


def test_a_node_embeds_in_a_sync_and_in_an_asyncio_program(tmp_path):
    threads = threading.active_count()
    with Client.embed(tmp_path, settings=EMBEDDED, agent="ana", name="here") as memory:
        kept = memory.add("Embedded", expires_at=datetime(2999, 1, 1, tzinfo=UTC))
        with Client(tmp_path) as outside:
            assert outside.get(kept.id).author == "ana@here"
        with pytest.raises(sayso.Unavailable, match="already running"), Client.embed(tmp_path, settings=EMBEDDED):
            pass
    with pytest.raises(sayso.Unavailable, match="stopped"):
        memory.cells()

    async def main():
        async with AsyncClient.embed(tmp_path, settings=EMBEDDED | {"api.enabled": False}) as memory:
            await asyncio.gather(*(memory.add(f"Note{number}") for number in range(10)))
            return await memory.cells()

    assert len(asyncio.run(main())) == 11
    assert "sayso" not in [thread.name for thread in threading.enumerate()][threads:]


def test_tls_with_the_node_s_own_certificate(processes, tmp_path):
    node = processes.found("a", *NO_MODELS, "--set", "api.tls=on")
    address, token, certificate = node.json("status")["api"], (node.path / "token").read_text(), node.path / "api.crt"
    with Client(url=f"https://{address}", token=token, certificate=certificate) as client:
        assert client.add("Over TLS").created
    for url, cause in ((f"https://{address}", "not trusted"), (f"http://{address}", "speaks https")):
        with pytest.raises(sayso.Unavailable, match=cause):
            Client(url=url, token=token, retry_for=0).status()
    before = certificate.read_bytes()
    node.kill()
    assert (node.start().json("status")["cells"], certificate.read_bytes()) == (1, before)


def test_tls_is_the_default_beyond_loopback(tmp_path):
    from sayso.node.doors.http import certificate
    from sayso.node.runtime.directory import Directory
    from sayso.node.runtime.settings import ApiSettings

    directory = Directory(tmp_path)
    assert (
        certificate.files(directory, ApiSettings(), "127.0.0.1")
        is certificate.files(directory, ApiSettings(tls="off"), "0.0.0.0")
        is None
    )
    first = certificate.files(directory, ApiSettings(), "0.0.0.0")[0].read_bytes()
    assert certificate.files(directory, ApiSettings(hosts="memory.example"), "0.0.0.0")[0].read_bytes() != first
    with pytest.raises(sayso.Unavailable, match="cannot use"):
        certificate.context(
            *certificate.files(directory, ApiSettings(certificate="api.crt", key="missing.pem"), "0.0.0.0")
        )
