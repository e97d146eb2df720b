"""Tells a user how to install an optional dependency."""

from importlib.metadata import PackageNotFoundError, requires

from ..errors import ConfigError


def missing_extra(feature: str, extra: str, error: ModuleNotFoundError) -> ConfigError:
    return ConfigError(f"{feature} needs {error.name}: {install_command(extra)}")


def install_command(extra: str) -> str:
    """Returns the command that installs an extra.

    It names the extra's own requirements, which works whether chatmedia came from a clone, a git URL or a wheel.
    """
    try:
        declared = requires("chatmedia") or []
    except PackageNotFoundError:
        return f'pip install ".[{extra}]" in a clone of chatmedia'
    arguments = []
    for line in declared:
        requirement, _, marker = line.partition(";")
        if f'extra == "{extra}"' in marker.replace("'", '"'):
            # Double quotes protect ">=" in the shells of every system.
            arguments.append(f'"{requirement.strip()}"')
    return f"pip install {' '.join(arguments)}"
