"""Which files of a Delta table are current. Its folder keeps those that were overwritten or deleted."""

import json
from pathlib import Path
from urllib.parse import unquote

from fidjax.errors import InputError, blaming

LOG = "_delta_log"


def current_files(folder: Path) -> set[Path]:
    """By replaying its log. A table that takes more than a list of files to read is refused."""

    def refusal(reason: str) -> InputError:
        return InputError(
            f"{folder} is a Delta table {reason}. Read it with deltalake or Spark, and give that table, or export "
            "it to Parquet."
        )

    commits = sorted(commit for commit in (folder / LOG).glob("*.json") if commit.stem.isdecimal())
    if not commits or [int(commit.stem) for commit in commits] != list(range(len(commits))):
        raise refusal("whose early log is gone")
    files: dict[str, bool] = {}  # and whether some of its rows are marked as deleted
    with blaming(f"The log of the Delta table {folder} is damaged", "Restore it."):
        for commit in commits:
            actions = [json.loads(line) for line in commit.read_bytes().splitlines() if line.strip()]
            for removed in (action["remove"] for action in actions if action.get("remove")):
                files.pop(removed["path"], None)
            for added in (action["add"] for action in actions if action.get("add")):
                files[added["path"]] = bool(added.get("deletionVector"))
            for settings in (action["metaData"].get("configuration") for action in actions if action.get("metaData")):
                if (settings or {}).get("delta.columnMapping.mode", "none") != "none":
                    raise refusal("whose files have other names for its columns")
    if any(files.values()):
        raise refusal("with deletion vectors")
    return {folder / unquote(name) for name in files}
