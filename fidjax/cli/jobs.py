"""A file of jobs. Each is a command with its flags, so it means just what it would on the command line."""

import functools
import hashlib
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, get_args, get_type_hints

import typer
from typer.core import TyperCommand

from fidjax._version import __version__
from fidjax.cli.workplace import saved_audit, sha256_of
from fidjax.errors import InputError, check_choice, listed, suggestion
from fidjax.tables.folders import list_folder
from fidjax.types import Json

COMMANDS = "audit", "search", "compare", "recheck"
_SET_BY_BATCH = "out", "json", "scheduler", "worker_device"
_SAFE_NAME = re.compile(r"\w([\w .+-]{0,98}\w)?")
_LONGEST_NAME = 255
"""In bytes, as most file systems have it."""


class _Flag(NamedTuple):
    """Or an argument, whose word has no dashes."""

    word: str
    is_required: bool
    kinds: tuple[object, ...]
    """The parameter's annotation, and what that is made of."""


def command_of(app: typer.Typer, name: str) -> TyperCommand:
    return typer.main.get_command(app).commands[name]  # type: ignore[attr-defined]


def _key(text: str) -> str:
    return text.lstrip("-").replace("_", "-").casefold()


@functools.cache
def _parameters(app: typer.Typer, name: str) -> dict[str, _Flag]:
    command = command_of(app, name)
    hints = get_type_hints(command.callback)
    return {
        key: _Flag(one.opts[0], one.required, (hint, *get_args(hint)))
        for one in command.params
        if (key := _key(one.opts[0])) not in _SET_BY_BATCH and (hint := hints[str(one.name)])
    }


def _content_of(path: Path) -> Json:
    """What a reader would read there: a file; or a folder's parts in their order, and the columns that it adds."""
    if not path.is_dir():
        return sha256_of(path) if path.is_file() else None
    folder = list_folder(path, ())
    keys = {name: list(map(str, values.to_pylist())) for name, values in folder.keys.items()}
    return [(os.path.relpath(file, path), sha256_of(file)) for file in folder.files], keys, str(folder.schema)


@dataclass(frozen=True)
class Job:
    name: str
    command: str
    words: tuple[str, ...] = ()
    """The job's command line."""
    inputs: tuple[Path, ...] = ()
    mistake: str | None = None
    """In its own entry, which fails it and no other."""

    @property
    def saved(self) -> Path | None:
        """The audit that a recheck reads."""
        return self.inputs[0] if self.command == "recheck" and self.inputs else None

    def fingerprint(self) -> str:
        """Of all that its results depend on. Files count by their content, since a copy has another date."""
        read = [saved_audit(path) if path == self.saved else path for path in self.inputs]
        contents, paths = list(map(_content_of, read)), set(map(str, self.inputs))
        words = [Path(word).name if word in paths else word for word in self.words]  # so that the folder may move
        return hashlib.sha256(json.dumps([__version__, self.command, words, contents]).encode()).hexdigest()


def _words(key: str, value: Json, flag: _Flag, folder: Path) -> Iterator[str | Path]:
    if bool in flag.kinds:
        if not isinstance(value, bool):
            raise InputError(f"{key} must be true or false, not {value!r}.")
        yield from [flag.word] * value
        return
    if isinstance(value, dict):  # as feature-groups = {job = ["job_a", "job_b"]}
        value = [
            f"{name}={part if isinstance(part, str) else ','.join(map(str, part))}" for name, part in value.items()
        ]
    if isinstance(value, list) and list[str] not in flag.kinds:
        value = ",".join(map(str, value)) or "none"
    for item in value if isinstance(value, list) else [value]:
        yield from [flag.word] * flag.word.startswith("-")
        yield (folder / Path(str(item)).expanduser()).absolute() if Path in flag.kinds else str(item)


def _job(app: typer.Typer, name: str, entry: dict[str, Json], defaults: Mapping[str, Json], folder: Path) -> Job:
    command = str(entry.pop("command", defaults.get("command", "audit")))
    try:
        check_choice("command", command, COMMANDS)
        parameters = _parameters(app, command)
        for key in entry.keys() - parameters.keys():
            raise InputError(f"fidjax {command} has no flag {key!r} in a batch. {suggestion(key, parameters)}")
        given = {**defaults, **entry}
        for key in (key for key, flag in parameters.items() if flag.is_required and key not in given):
            raise InputError(f"fidjax {command} needs {key}. Give it in the job, or under [defaults].")
        words = [
            word
            for key, parameter in parameters.items()
            if key in given
            for word in _words(key, given[key], parameter, folder)
        ]
    except InputError as error:
        return Job(name, command, mistake=str(error))
    return Job(name, command, tuple(map(str, words)), tuple(word for word in words if isinstance(word, Path)))


def _content(path: Path) -> tuple[dict[str, Json], list[dict[str, Json]]]:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Name a TOML file of jobs.")
    try:
        content = {_key(key): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not TOML in UTF-8 ({error}). Put text in quotes, and a Windows path in single ones."
        ) from None
    for key in content.keys() - {"defaults", "jobs"}:
        raise InputError(
            f"{path} has {key!r} at its top. Put shared flags under [defaults], and each job under [[jobs]]."
        )
    defaults, jobs = content.get("defaults", {}), content.get("jobs")
    if not (isinstance(jobs, list) and jobs and all(isinstance(table, dict) for table in (defaults, *jobs))):
        raise InputError(f"{path} lists no jobs. Begin each with the line [[jobs]], and shared flags with [defaults].")
    first, *others = ({_key(key): value for key, value in table.items()} for table in (defaults, *jobs))
    return first, others


def _is_safe(name: str) -> bool:
    is_short = len(name.encode(errors="replace")) <= _LONGEST_NAME
    return is_short and bool(_SAFE_NAME.fullmatch(name)) and name.casefold() not in ("batch.csv", "batch.html")


def _name(entry: dict[str, Json], number: int) -> str:
    """The job's name, which is also its folder's."""
    if "name" not in entry:
        table = Path(str(entry.get("after", entry.get("file", "")))).name.partition(".")[0]
        return table if _is_safe(table) else f"job-{number}"
    if not _is_safe(name := str(entry.pop("name"))):
        raise InputError(
            f"The job name {name!r} cannot be a folder's. Use up to 100 letters, digits, spaces and - _ . + (and at "
            f"most {_LONGEST_NAME} bytes)."
        )
    return name


def _check_defaults(app: typer.Typer, defaults: dict[str, Json], entries: dict[str, dict[str, Json]]) -> None:
    """A job skips a default that its command lacks. But a gate that is skipped would pass a job unchecked."""
    commands = {name: str((defaults | entry).get("command", "audit")) for name, entry in entries.items()}
    flags = {name: _parameters(app, command) for name, command in commands.items() if command in COMMANDS}
    for key in (key for key in defaults if key != "command"):
        if flags and not any(key in command_flags for command_flags in flags.values()):
            remedy = suggestion(key, sorted({flag for command_flags in flags.values() for flag in command_flags}))
            raise InputError(f"No job here can use {key!r}, which is under [defaults]. {remedy}")
    for name, own in flags.items():
        gates = [key for key in defaults if key.startswith("fail-")]
        if gates and not any(key.startswith("fail-") and key in own for key in defaults | entries[name]):
            raise InputError(
                f"The job {name!r} cannot use {listed(gates)}, which is under [defaults], and would pass unchecked. "
                f"Give it a gate of fidjax {commands[name]}, or move the default into the jobs that it is for."
            )


def read_jobs(app: typer.Typer, path: Path) -> list[Job]:
    defaults, entries = _content(path)
    names = [_name(entry, number) for number, entry in enumerate(entries, 1)]
    if repeated := [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]:
        raise InputError(f"Several jobs are called {listed(repeated)}, and would share a folder. Give each a name.")
    _check_defaults(app, defaults, dict(zip(names, entries, strict=True)))
    return [_job(app, name, entry, defaults, path.parent) for name, entry in zip(names, entries, strict=True)]
