"""`sayso ui`."""

import os
import sys
import webbrowser

import click

from sayso.node.commands import options

open_option = click.option("--no-open", is_flag=True, help="Print the link, and start no browser.")


@click.command(cls=options.NodeCommand)
@open_option
def ui(no_open: bool) -> None:
    """Open the web console in a browser. The link that it prints works once."""
    url = options.call("sign_in")["url"]
    if elsewhere := options.remote_url():
        url = elsewhere.rstrip("/") + url[url.index("/ui/") :]
    options.show({"url": url}, lambda _: click.echo(url))
    if not no_open:
        open_in_a_browser(url)


def open_in_a_browser(url: str) -> None:
    """Only for a person at a desktop: elsewhere a text browser would take over the terminal."""
    desktop = sys.platform in ("darwin", "win32") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if desktop and sys.stdout.isatty():
        webbrowser.open(url)
