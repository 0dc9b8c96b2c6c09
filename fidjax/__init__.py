"""Find what may be wrong with a table and for whom, and where a feature matters more or less than for everyone.

`audit` does it all: it fits or takes a model, explains it, searches for subgroups, and confirms them on held-out
rows. `explain` and `search` are its two halves, and `compare` finds what changed between two audits. `followup` and
`plots` look into a flaw, a lead or a finding. `engine` has the method as JAX functions of plain arrays, and
`benchmark` compares its solvers.
"""

import importlib
from typing import TYPE_CHECKING

from fidjax._version import __version__
from fidjax.errors import FidjaxWarning, InputError

if TYPE_CHECKING:
    from fidjax import benchmark, datasets, engine, followup, plots
    from fidjax.api.audit_result import Audit, load
    from fidjax.api.auditing import audit
    from fidjax.api.comparing import compare
    from fidjax.api.comparison_result import Comparison
    from fidjax.api.explaining import explain, write_importances
    from fidjax.api.pure_explainer import explainer
    from fidjax.api.scanning import scan
    from fidjax.api.searching import search
    from fidjax.checks.flaws.pictures import FlawDetails
    from fidjax.pipeline.details import Details
    from fidjax.pipeline.leads.details import LeadDetails
    from fidjax.searches.custom import SearchInput
    from fidjax.tables.opening import read_table

__all__ = [
    "Audit",
    "Comparison",
    "Details",
    "FidjaxWarning",
    "FlawDetails",
    "InputError",
    "LeadDetails",
    "SearchInput",
    "__version__",
    "audit",
    "benchmark",
    "compare",
    "datasets",
    "engine",
    "explain",
    "explainer",
    "followup",
    "load",
    "plots",
    "read_table",
    "scan",
    "search",
    "write_importances",
]

# Imported on first use, so that the command's help does not wait for JAX.
_HOMES = {
    "audit": "api.auditing",
    "compare": "api.comparing",
    "Comparison": "api.comparison_result",
    "explain": "api.explaining",
    "write_importances": "api.explaining",
    "explainer": "api.pure_explainer",
    "scan": "api.scanning",
    "search": "api.searching",
    "Audit": "api.audit_result",
    "load": "api.audit_result",
    "read_table": "tables.opening",
    "Details": "pipeline.details",
    "FlawDetails": "checks.flaws.pictures",
    "LeadDetails": "pipeline.leads.details",
    "SearchInput": "searches.custom",
}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(importlib.import_module(f"fidjax.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"fidjax.{name}")
    raise AttributeError(f"module 'fidjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
