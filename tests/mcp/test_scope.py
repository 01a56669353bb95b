"""An editor keeps to its repository and the shared namespaces."""

import subprocess

import pytest
from mcp import Client, StdioServerParameters, types

from sayso.node.doors.client import scope
from sayso.node.memory.access import Access
from tests.mcp.editing import proxy, repository
from tests.mcp.support import SETTINGS, Model
from tests.support.processes import SAYSO, STANDINS, eventually


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@b", *arguments], check=True)


def entry(node, *flags):
    command, *rest = SAYSO
    return {"command": command, "args": [*rest, "mcp", "--dir", str(node.path), "--as", "ed", *flags], "env": SETTINGS}


def texts(reply):
    return sorted(each["text"] for each in reply.get("cells", []))


@pytest.mark.parametrize(
    "url",
    [
        "https://git.example/acme/shop.git",
        "https://git.example/acme/shop/",
        "git@git.example:acme/shop.git",
        "work-alias:acme/shop",
        "ssh://git@ssh.git.example:443/acme/shop.git",
        "https://ana:s3cr@t@git.example/acme/shop.git;token=secret",
        "https://git.example/acme/shop.git?token=secret",
        "https://git.example/scm/acme/shop.git",
        "https://git.example/acme/_git/shop",
        "git@git.example:v3/acme/shop",
    ],
)
def test_every_address_of_a_repository_gives_one_name(url):
    assert scope.name_in(url) == "acme/shop"


@pytest.mark.parametrize(
    "url",
    [
        "/srv/git/shop.git",
        "../shop",
        "file:///srv/shop",
        r"C:\src\shop",
        "http://[/x",
        "https://ana:s3/cr@t@git.example/a/b",
    ],
)
def test_a_local_or_broken_remote_gives_none(url):
    assert scope.name_in(url) is None


def test_worktrees_subfolders_and_forks_share_a_namespace(tmp_path):
    shop, fork = repository(tmp_path / "shop", "Shop"), repository(tmp_path / "fork", "anas-shop")
    git(shop, "commit", "-q", "--allow-empty", "-m", "First")
    git(shop, "worktree", "add", "-q", tmp_path / "branch")
    git(fork, "remote", "add", "upstream", "git@git.example:acme/shop.git")
    (shop / "src").mkdir()
    assert {scope.namespaces_of(each)[0] for each in (shop, shop / "src", tmp_path / "branch", fork)} == {
        "repos/acme/shop"
    }
    assert scope.of([tmp_path], ["team"]) == ("default", "team")


def test_without_a_remote_clones_share_a_namespace_and_namesakes_do_not(tmp_path):
    for folder in (tmp_path / "a/app", tmp_path / "b/app"):
        subprocess.run(["git", "init", "-q", folder], check=True)
        git(folder, "commit", "-q", "--allow-empty", "-m", folder.parent.name)
    git(tmp_path, "clone", "-q", "a/app", "copy")
    one, other, copy = (scope.namespaces_of(tmp_path / each)[0] for each in ("a/app", "b/app", "copy"))
    assert copy == one != other


def test_a_growing_project_still_reads_its_earlier_namespaces(tmp_path):
    seen = []
    for step in (
        ["init", "-q"],
        ["commit", "-q", "--allow-empty", "-m", "First"],
        ["remote", "add", "origin", "git@git.example:ana/shop"],
        ["remote", "add", "upstream", "git@git.example:acme/web/shop"],
    ):
        git(tmp_path, *step)
        own, *earlier = scope.namespaces_of(tmp_path)
        assert set(earlier) == set(seen)
        seen.append(own)
    assert seen[2:] == ["repos/ana/shop", "repos/acme+web/shop"]


@pytest.mark.parametrize(
    ("token", "narrowed"),
    [
        ((), ("repos/a/b", "default")),
        (("repos",), ("repos/a/b",)),
        (("default", "customers"), ("default",)),
        (("team", "default", "customers"), ("team", "default")),
        (("team", "customers"), ("team", "customers")),
    ],
)
def test_a_scope_narrows_a_token_and_moves_no_write_to_default(token, narrowed):
    assert Access("ed@desk", namespaces=token).narrowed_to(["repos/a/b", "default"]).namespaces == narrowed


async def test_two_repositories_keep_their_own_keys_and_see_only_the_shared_namespaces(processes, tmp_path):
    node = processes.found("desk", *STANDINS)
    shop, blog = repository(tmp_path / "shop", "shop"), repository(tmp_path / "blog", "blog")
    node.call("add", text="A customer's build is late.", namespace="customers")
    node.call("add", text="Each build is signed.", namespace="team")
    async with proxy(entry(node), shop) as in_shop, proxy(entry(node, "--shared", "team"), blog) as in_blog:
        await in_shop.inbox(add_beacon="build")
        await in_shop.remember(text="The build is run with make.", key="build_command")
        written = await in_blog.remember(text="The build is not run with make.", key="build_command")
        await in_blog.remember(text="Each build is logged.", namespace="default")
        assert written.keys() == {"id", "check", "namespace", "key"}
        for query in ("build", None):
            assert texts(await in_shop.recall(query=query)) == ["Each build is logged.", "The build is run with make."]
            assert texts(await in_blog.recall(query=query)) == [
                "Each build is logged.",
                "Each build is signed.",
                "The build is not run with make.",
            ]
        assert texts(await in_shop.recall(namespace="customers")) == ["A customer's build is late."]
        assert "customer" not in (await in_shop.client.read_resource("sayso://brief")).contents[0].text

        for namespace in ("customers", "default", "repos/acme/shop"):
            node.call("add", text=f"A build began in {namespace}.", namespace=namespace)
        eventually(lambda: len(node.call("inbox", agent="ed")["notices"]) == 2)
        assert [each["namespace"] for each in (await in_blog.inbox(list_beacons=True))["beacons"]] == ["default"]
        told = await in_shop.inbox(list_beacons=True)
        assert [each["cell"].get("namespace") for each in told["notices"]] == [None, "repos/acme/shop"]
        assert (await in_shop.inbox(remove_beacon=told["beacons"][0]["id"]))["beacons"] == "none"
    async with proxy(entry(node, "--everywhere"), shop) as anywhere:
        answer = await anywhere.ask(question="Is the build run with make?")
        assert (answer["outcome"], len(answer["cells"])) == ("answer", 2)
        assert "namespace" not in await anywhere.remember(text="Lunch is at noon.")
    assert node.call("conflicts") == []


async def test_a_clash_with_a_shared_rule_is_noticed_and_the_rule_still_holds_elsewhere(processes, tmp_path):
    node = processes.found("desk", *STANDINS)
    rule, question = "Releases are signed by the bot.", "Are releases signed by the bot?"
    node.call("add", text=rule, type="constraint")
    shop, blog = repository(tmp_path / "shop", "shop"), repository(tmp_path / "blog", "blog")
    async with proxy(entry(node), shop) as in_shop, proxy(entry(node), blog) as in_blog:
        written = await in_shop.remember(text="Releases are not signed by the bot.")
        assert [each["text"] for each in written["clashes"]] == [rule]
        assert (await in_shop.ask(question=question))["outcome"] == "conflict"
        elsewhere = await in_blog.ask(question=question)
        assert (elsewhere["outcome"], texts(elsewhere)) == ("answer", [rule])
        assert "not signed" not in str(elsewhere)
        assert "dispute" not in str(elsewhere) + (await in_blog.client.read_resource("sayso://brief")).contents[0].text


@pytest.mark.filterwarnings("ignore:.*roots.*")
async def test_the_editors_roots_come_before_its_working_directory(node, tmp_path):
    shop, blog = repository(tmp_path / "my shop", "rooted"), repository(tmp_path / "blog", "blog")

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=each.as_uri()) for each in (tmp_path, shop)])

    async with Client(
        StdioServerParameters(**entry(node), cwd=blog), mode="legacy", list_roots_callback=roots
    ) as client:
        assert (await Model(client).remember(text="Roots are followed."))["namespace"] == "repos/acme/rooted"


async def test_a_scope_never_widens_a_token(node, tmp_path, namespace):
    node.call("add", text="The vault code is hidden.", namespace="repos/acme/vault")
    token = node.call("create_token", agent="ed", namespaces=[namespace])["secret"]
    remote = entry(node) | {"args": [*SAYSO[1:], "mcp", "--as", "ed"]}
    remote["env"] = SETTINGS | {
        "SAYSO_URL": "http://" + (node.path / "api.address").read_text().strip(),
        "SAYSO_TOKEN": token,
    }
    async with proxy(remote, repository(tmp_path / "vault", "vault")) as model:
        assert (await model.remember(text="The vault is cold."))["namespace"] == namespace
        assert texts(await model.recall(query="vault")) == ["The vault is cold."]


async def test_a_repository_that_git_cannot_read_is_an_error_and_not_the_whole_team(node, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "new"], check=True)  # noqa: ASYNC221
    (tmp_path / "new/.git/config").write_text("[broken")
    async with proxy(entry(node), tmp_path / "new") as model:
        assert "bad config line" in await model.error("remember", text="This is for one repository.")


async def test_a_beacon_covers_the_namespaces_that_are_not_private_to_other_nodes(processes, tmp_path):
    desk = processes.found("desk", *STANDINS)
    processes.join(desk, "vault", *STANDINS)
    desk.json("private", "customers", "--nodes", "vault", "--force")
    async with proxy(entry(desk, "--shared", "customers", "--shared", "team"), tmp_path) as editor:
        await editor.inbox(add_beacon="build")
    assert sorted(each["namespace"] for each in desk.call("beacons", agent="ed")) == ["default", "team"]
