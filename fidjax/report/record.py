"""What a page records, so that it can be tied to the data and the model that were reviewed."""

from collections.abc import Mapping

from fidjax.pipeline.summary import Info
from fidjax.results import overview
from fidjax.results.changes import ComparisonInfo, VersionInfo, facts
from fidjax.types import Json

_SEARCH_OPTIONS = "method", "oracle", "measure", "part", "link", "alpha", "negligible", "max_rules", "seed"


def _listing(values: Mapping[str, Json], between: str = " = ") -> str:
    def shown(value: Json) -> str:
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value)

    return "; ".join(f"{name}{between}{shown(value)}" for name, value in values.items() if value not in (None, [], {}))


def _hashes(info: Info | VersionInfo) -> dict[str, str]:
    file = info["model_file"]
    hashes = {
        "Data hash": info["data_hash"],
        "Model hash": info["model_hash"] and f"{info['model_hash']} (of what it gives for these rows)",
        "Model file": file and f"{file['name']}, SHA-256 {file['sha256']}",
    }
    return {name: str(text) for name, text in hashes.items() if text}


def _bands(info: Info) -> str:
    return ", ".join(
        f"{low:g} to {high:g}{' (size-free)' if is_free else ''}" for low, high, is_free in info["options"]["sizes"]
    )


def audit_record(info: Info) -> dict[str, str]:
    options = {name: info["options"].get(name) for name in _SEARCH_OPTIONS} | {"sizes": _bands(info)}
    return {
        **overview.facts(info),
        **_hashes(info),
        "Settings": _listing(info["settings"]),
        "Search": _listing(options),
        "Run on": f"{info['device']}; {_listing(info['versions'], ' ')}",
    }


def comparison_record(info: ComparisonInfo) -> dict[str, str]:
    hashes = {
        f"{name} {side}": text
        for side, version in (("before", info["before"]), ("after", info["after"]))
        for name, text in _hashes(version).items()
    }
    return {**facts(info), **hashes, "Settings": _listing(info["options"]), "Run with": _listing(info["versions"], " ")}
