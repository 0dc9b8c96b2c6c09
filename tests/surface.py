"""The public surface as plain data. `python -m tests.surface` prints it, to record a release."""

import dataclasses
import enum
import inspect
import json

import typer.main

import fidjax
from fidjax.cli.main import app


def public_objects(module=fidjax):
    """By dotted name, everything that an `__all__` leads to, and the classes' methods."""
    found = {}
    for name in module.__all__:
        found[f"{module.__name__}.{name}"] = thing = getattr(module, name)
        if inspect.ismodule(thing):
            found |= public_objects(thing)
        elif inspect.isclass(thing):
            methods = {n: m for n, m in vars(thing).items() if inspect.isfunction(m) and not n.startswith("_")}
            found |= {f"{module.__name__}.{name}.{n}": method for n, method in methods.items()}
    return found


def plain(value):
    """Of settings, a dict, so that a later release may add a field."""
    if inspect.isfunction(value):
        return value.__name__
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else repr(value)


def arguments(function):
    """Those that can be given by position, in order; and each one's default."""
    listed = [one for one in inspect.signature(function).parameters.values() if not one.name.startswith("_")]
    named = [one for one in listed if one.kind is not one.VAR_KEYWORD]
    return {
        "positional": [one.name for one in named if one.kind is not one.KEYWORD_ONLY],
        "defaults": {one.name: "required" if one.default is one.empty else plain(one.default) for one in named},
    }


def describe(thing):
    if inspect.isclass(thing) and issubclass(thing, enum.Enum):
        return {"values": {member.name: member.value for member in thing}}
    if inspect.isclass(thing) and (hasattr(thing, "_fields") or dataclasses.is_dataclass(thing)):
        properties = [name for name, member in vars(thing).items() if isinstance(member, property)]
        fields = {"fields": " ".join(thing._fields)} if hasattr(thing, "_fields") else {}
        return arguments(thing) | fields | {"properties": dict.fromkeys(properties, True)}
    if inspect.isfunction(thing):
        return arguments(thing)
    return {"value": plain(thing)} if isinstance(thing, tuple) or dataclasses.is_dataclass(thing) else {}


def surface():
    described = {name: describe(thing) for name, thing in public_objects().items()}
    for name, command in typer.main.get_command(app).commands.items():
        flags = {one.opts[0]: "required" if one.required else str(one.default) for one in command.params}
        described[f"fidjax {name}"] = {"positional": [flag for flag in flags if flag[0] != "-"], "defaults": flags}
    return described


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in surface().items()) + "\n}")
