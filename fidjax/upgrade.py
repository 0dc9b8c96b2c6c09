"""Bring what an earlier release stored up to today's format. No other module knows of old files."""

import re

from fidjax.types import Json

_NO_TABLE: Json = {"columns": [], "rows": []}


def _filled(stored: Json, added: Json) -> Json:
    """The stored keys keep their order."""
    return stored | {key: value for key, value in added.items() if key not in stored}


def _settings(info: Json) -> Json:
    """Version 1 did not record the call's arguments."""
    unknown = "y", "weights", "groups", "holdout", "notion", "output", "target_class", "threshold", "offset"
    origin = "unfitted" if info.get("fitted_here") else "fitted"
    return {
        **dict.fromkeys((*unknown, "background_rows", "samples", "fit_rows")),
        "ignore": [],
        "categorical": [],
        "feature_groups": {},
        "model": origin if "model" in info else None,
    }


def _info(info: Json) -> Json:
    named_class = re.search(r"(?:of class|whether the target is) (.+)", info["output"])
    added: Json = {
        **dict.fromkeys(("date", "data_hash", "model_hash", "model_file", "plain_unit", "out_of_fold_score")),
        **dict.fromkeys(("effective_rows", "groups", "least_size", "other_class", "key", "examined")),
        "classes": {},
        "target": "the target" if info["score"] else None,
        "target_class": named_class and named_class[1],
        "checks": [],
        "checks_without_lead": [],
        "checks_left_out": {},
        "untested_leads": 0,
        "mismatches": [],
        "exact_levels": [name for name, kind in info["sensitive"].items() if kind == "category"],
    }
    unknown = dict.fromkeys(("prediction", "decimal", "sheet", "encoding", "columns", "dates"))
    settings = _filled(info.get("settings", _settings(info)), {"missing": [], **unknown})
    return _filled(info, added) | {"settings": settings}


def upgraded_audit(manifest: Json) -> Json:
    """A saved audit's `audit.json`, with every key of the newest version. What was not recorded is empty or None."""
    added = {"flaws": [], "leads": [], "definitions": [], "marks": {}, "stability": {}, "group_metrics": _NO_TABLE}
    return added | manifest | {"info": _info(manifest["info"])}


def upgraded_importances(record: Json) -> Json:
    """An importances file's record, with every key."""
    is_first_release = "split" not in record
    added = {
        "split": None,
        "key": None,
        "sparse_levels": False,
        "centred": False,
        "merged": False,
        "split_is_unknown": is_first_release and record["default_model"],
        # It hashed numbers and flags by their names, if those came in an object column.
        "may_hash_names": is_first_release,
    }
    return added | record
