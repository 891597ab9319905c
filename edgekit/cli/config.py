"""Show the settings in force, and where each comes from."""

import click

from edgekit.cli import agent, defaults, options
from edgekit.cli.output import Reporter, say, say_json, say_table
from edgekit.system import config


@click.command("config")
@options.as_json
@options.text_only
@click.pass_context
def show_config(context: click.Context, as_json: bool) -> None:
    """Check the config file, and show each setting with its source.

    A flag overrides an EDGEKIT_ variable, which overrides the file. `edgekit sandbox` shows a project's own settings.
    """
    from edgekit.ops.config import check

    for key, setting in config.settings().items():
        if option := defaults.option_for(key, agent.tui):
            defaults.checked(key, setting, option, context)
    settings, path = check(Reporter()), config.config_file()
    if as_json:
        say_json({"path": str(path), "settings": {key: setting._asdict() for key, setting in settings.items()}})
        return
    state = "is valid." if path.exists() else "does not exist yet. docs/models.md has an example."
    say(f"{path} {state}")
    if settings:
        rows = [
            (key, str(value), "the file" if source == str(path) else source)
            for key, (value, source) in settings.items()
        ]
        say_table(("Setting", "Value", "From"), rows, left=range(3))
