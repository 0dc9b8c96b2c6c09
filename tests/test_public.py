"""Signatures, docstrings, the reference and the last release agree."""

import ast
import dataclasses
import enum
import inspect
import json
import re

import pytest
from numpydoc.docscrape import NumpyDocString

import fidjax
from fidjax.results.table import COLUMNS
from tests.helpers import ROOT
from tests.surface import public_objects, surface

PUBLIC = public_objects()
FUNCTIONS = {name: thing for name, thing in PUBLIC.items() if inspect.isfunction(thing)}
CLASSES = {name: thing for name, thing in PUBLIC.items() if inspect.isclass(thing)}
CALLS = "audit", "search", "explain", "write_importances"


def documented(thing, section):
    entries = NumpyDocString(inspect.getdoc(thing))[section]
    assert [entry for entry in entries if not entry.desc] == []
    return {entry.name or entry.type: entry.type for entry in entries}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_functions_help_is_in_step_with_its_signature(name):
    function = FUNCTIONS[name]
    signature, parsed, types = (
        inspect.signature(function),
        NumpyDocString(inspect.getdoc(function)),
        documented(function, "Parameters"),
    )
    parameters = [one for one in signature.parameters.values() if one.name != "self"]
    assert list(types) == [one.name for one in parameters]
    for one in parameters:
        stated = re.search(r", default (\S+)$", types[one.name])
        assert (one.default is not one.empty) == bool(re.search(r", (optional$|default )", types[one.name])), one.name
        if stated and isinstance(one.default, str | int | float):
            assert ast.literal_eval(stated[1].replace(",", "")) == one.default
    assert bool(parsed["Returns"]) == (signature.return_annotation is not None)
    assert any(line.startswith(">>> ") for line in parsed["Examples"])


@pytest.mark.parametrize("name", CLASSES)
def test_every_field_of_a_class_is_explained(name):
    kind = CLASSES[name]
    if issubclass(kind, enum.Enum):
        fields = list(kind.__members__)
    else:
        fields = (
            [field.name for field in dataclasses.fields(kind)]
            if dataclasses.is_dataclass(kind)
            else getattr(kind, "_fields", [])
        )
    properties = [name for name, member in vars(kind).items() if isinstance(member, property)]
    explained = documented(kind, "Attributes") | documented(kind, "Parameters")
    assert vars(kind)["__doc__"]
    assert set(explained) == {name for name in (*fields, *properties) if not name.startswith("_")}


def test_every_column_and_key_of_an_audit_is_explained(planted_audit, faulty_audit):
    items = re.findall(r"^ +- (`.*?`):", fidjax.Audit.__doc__, re.MULTILINE)
    by_group = {
        re.sub("_(low|high)$", "", name) for audit in (planted_audit, faulty_audit) for name in audit.group_metrics
    }
    optional = ["target_class"]  # of the table of groups
    assert set(first_column("flaws.md", "The columns")) == set(planted_audit.flaws)
    assert sorted(re.findall(r"`(\w+)`", " ".join(items))) == sorted(
        [*planted_audit.findings, *planted_audit.flaws, *planted_audit.leads, *by_group, *planted_audit.info, *optional]
    )
    assert set(first_column("findings.md", "The columns")) == set(COLUMNS)
    assert set(first_column("leads.md", "The columns")) == set(planted_audit.leads)


def table_rows(page, heading):
    section = re.search(
        rf"^## `?{re.escape(heading)}`?\n(.*?)(?=^## |\Z)", (ROOT / "docs" / page).read_text(), re.M | re.S
    )[1]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if line.startswith("| `")]


def first_column(page, heading):
    return [name for row in table_rows(page, heading) for name in re.findall(r"`([\w ]+)", row[0])]


@pytest.mark.parametrize("name", ["fidjax", *(name for name, thing in PUBLIC.items() if inspect.ismodule(thing))])
def test_the_reference_lists_exactly_a_modules_names(name):
    module = PUBLIC.get(name, fidjax)
    # A solver's own module repeats what the engine exports.
    repeated = set(fidjax.engine.__all__) if name.startswith("fidjax.engine.") else set()
    assert sorted(first_column("reference.md", name)) == sorted(set(module.__all__) - repeated)


def test_the_reference_lists_exactly_the_commands_and_an_audits_members():
    commands = [name.split()[1] for name in first_column("reference.md", "Commands")]
    assert sorted(f"fidjax {name}" for name in commands) == sorted(name for name in surface() if " " in name)
    methods = [name.split(".")[-1] for name in FUNCTIONS if name.startswith("fidjax.Audit.")]
    assert sorted(first_column("reference.md", "Audit")) == sorted([*methods, *documented(fidjax.Audit, "Attributes")])


def test_the_reference_lists_exactly_a_comparisons_members():
    methods = [name.split(".")[-1] for name in FUNCTIONS if name.startswith("fidjax.Comparison.")]
    listed = first_column("reference.md", "Comparison")
    assert sorted(listed) == sorted([*methods, *documented(fidjax.Comparison, "Attributes")])


def test_the_reference_gives_each_arguments_default_and_calls():
    stated = {}
    for names, default, calls, _ in table_rows("reference.md", "Arguments"):
        for call in CALLS if calls == "all" else calls.split(", "):
            stated |= {(call, name): default.strip("`") for name in re.findall(r"`(\w+)`", names)}

    def shown(default):
        if dataclasses.is_dataclass(default):
            return f"{type(default).__name__}()"
        return "" if default is inspect.Parameter.empty else repr(default).replace("'", '"')

    signatures = {call: inspect.signature(getattr(fidjax, call)).parameters for call in CALLS}
    assert stated == {(call, name): shown(one.default) for call in CALLS for name, one in signatures[call].items()}


def losses(released, current):
    """What a program written against the release would miss."""
    if isinstance(released, dict) and isinstance(current, dict):
        lost = [f"{key} is gone" for key in released.keys() - current.keys()]
        return lost + [
            f"{key}: {loss}" for key in released.keys() & current.keys() for loss in losses(released[key], current[key])
        ]
    is_kept = current[: len(released)] == released if isinstance(released, list) else current == released
    return [] if is_kept or released == "required" else [f"was {released}, is {current}"]


def test_released_names_arguments_and_flags_remain():
    """released.json is the surface of the last release. What is gone on purpose has its step in CHANGELOG.md."""
    released, current = json.loads((ROOT / "tests" / "released.json").read_text()), surface()
    del released["fidjax.search"]["defaults"]["linear"]
    assert losses(released, current) == []
    for name, entry in released.items():
        required = {key for key, default in current[name].get("defaults", {}).items() if default == "required"}
        assert required <= entry.get("defaults", {}).keys(), name
    del current["fidjax audit"]["defaults"]["--seed"]
    assert losses(released, current) == ["fidjax audit: defaults: --seed is gone"]
