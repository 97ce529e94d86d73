"""The `serve` command."""

from typing import Annotated

import typer

from recbole_siurec.cli import options


def serve(
    run: options.Run,
    host: Annotated[
        str,
        typer.Option(
            help="Listen on this address. Any but loopback needs a token in RECBOLE_SIUREC_TOKEN."
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="Listen on this port, or with 0 on a free one.")
    ] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Answer in so many processes.")] = 1,
    no_token: Annotated[
        bool, typer.Option("--no_token", help="Let anyone who reaches --host ask.")
    ] = False,
    model: options.CustomModel = None,
    store: Annotated[
        str | None,
        typer.Option(
            help="Keep live events in this SQLite file, or at this postgresql:// URL. The default "
            "is RECBOLE_SIUREC_STORE, or else RUN.events.sqlite."
        ),
    ] = None,
    rules: Annotated[
        str | None,
        typer.Option(help="Make every list under the rules in this YAML file, as it changes."),
    ] = None,
    log_lists: Annotated[
        bool, typer.Option("--log_lists", help="Write the served lists to the store, for evaluate.")
    ] = False,
    allowed_hosts: Annotated[
        str,
        typer.Option(
            "--allowed_hosts",
            help="Without a token, also answer under these domain names, and to their web pages.",
        ),
    ] = "",
) -> None:
    """Answer over HTTP. If RUN is a link, point it at a newer run to switch without a pause."""
    from recbole_siurec.server.serve import serve as run_server

    run_server(
        run,
        host,
        port,
        workers=workers,
        no_token=no_token,
        model=model,
        store=store,
        rules=rules,
        log_lists=log_lists,
        allowed_hosts=allowed_hosts,
    )
