"""`edgekit serve`, and the settings that point each client at it."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress

import click

from edgekit.cli import options
from edgekit.cli.output import Reporter, say
from edgekit.session.options import SessionOptions
from edgekit.system.config import API_KEY_VARIABLE


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8080, metavar="N", help="Else 8080; 0 takes a free one.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Else loopback. Any other needs an API key.")
@click.option("--api-key", envvar=API_KEY_VARIABLE, metavar="KEY", help="Require this key; else EDGEKIT_API_KEY.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="Another name by which clients reach this machine.")
@options.reasoning
@options.loading
def serve(
    port: int, host: str, api_key: str | None, allow_host: tuple[str, ...], model: str | None, chosen: SessionOptions
) -> None:
    """Serve the model to editors and other agents.

    It speaks the APIs of OpenAI and Anthropic, until you press Ctrl+C.
    """
    from edgekit.ops import models, serve
    from edgekit.server.access import Access, listen, url_of
    from edgekit.server.app import Server

    access, path = Access(host, api_key, allow_host), models.find(model)
    with listen(access, port) as listener, Reporter() as reporter, serve.load(path, chosen, reporter) as serving:
        reporter.end_bars()
        say(f"Serving {serving.name} at {url_of(listener)} ({serving.summary}).")
        key = "YOUR_KEY" if api_key else "none"
        say("\n".join(client_settings(url_of(listener), serving.name, serving.model.context, key)))
        offer = nullcontext() if api_key else serve.announce(serving, url_of(listener), chosen)
        with suppress(KeyboardInterrupt), offer:
            Server(serving, access, reporter).run(listener)


def client_settings(url: str, name: str, context: int, key: str) -> Iterator[str]:
    """Any model name would do, so one is shown that needs no quotes."""
    name = name if name.replace(".", "").replace("-", "").replace("_", "").isalnum() and name.isascii() else "edgekit"
    provider = f'{{name="edgekit",base_url="{url}/v1",env_key="OPENAI_API_KEY"}}'
    limit = f'{{"context":{context},"output":{context // 4}}}'
    opencode = (
        f'{{"provider":{{"edgekit":{{"npm":"@ai-sdk/openai-compatible","options":{{"baseURL":"{url}/v1",'
        f'"apiKey":"{{env:OPENAI_API_KEY}}"}},"models":{{"{name}":{{"limit":{limit}}}}}}}}}}}'
    )
    clients = {
        "OpenAI's SDK, and before each command below": f"export OPENAI_BASE_URL={url}/v1 OPENAI_API_KEY={key}",
        "aider": f"aider --model openai/{name} --openai-api-base {url}/v1",
        "mini-swe-agent": f"MSWEA_COST_TRACKING=ignore_errors mini --model openai/{name}",
        "opencode": f"OPENCODE_CONFIG_CONTENT='{opencode}' opencode --model edgekit/{name}",
        "Codex CLI": f"codex -m {name} -c model_provider=edgekit -c model_context_window={context} "
        f"-c 'model_providers.edgekit={provider}'",
        "Anthropic's SDK, and Claude Code": f"export ANTHROPIC_BASE_URL={url} ANTHROPIC_AUTH_TOKEN={key}",
        "FastContext": f"export BASE_URL={url}/v1 MODEL={name} API_KEY={key}",
        "Leaf, under `model:` in its YAML": f"base_url: {url}/v1",
    }
    for client, setting in clients.items():
        yield f"\n{client}:\n  {setting}"
