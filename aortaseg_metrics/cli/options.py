"""Options that several commands share."""

from typing import Annotated, Any

import typer

from ..errors import InputError

Config = Annotated[
    str | None,
    typer.Option(
        "--config",
        "-c",
        metavar="CONFIG",
        help="A YAML file, an nnU-Net dataset.json, or a preset: aortaseg24, sega, totalsegmentator, imagetbad.",
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting of the config, such as convention=medpy. Repeatable."),
]


def parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    import yaml

    settings = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        fix = f"--set {assignment!r} cannot be read. Write KEY=VALUE with a YAML value, as in 'trunk=[1, 2]'."
        if not (equals and value.strip()):
            raise InputError(fix)
        try:
            settings[key.strip()] = yaml.safe_load(value)
        except yaml.YAMLError:
            raise InputError(fix) from None
    return settings
