"""The command that writes the rows which show a flaw or a lead. It is the only one whose file holds people's rows."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

import fidjax
from fidjax.api.audit_result import Audit
from fidjax.cli import translate
from fidjax.cli.arguments import MachineFlags, TableFlags
from fidjax.cli.outcome import tell
from fidjax.cli.workplace import check_writable, saved_audit, working
from fidjax.encoding.columns import ROW
from fidjax.errors import check_choice
from fidjax.files import replacing
from fidjax.numerals import counted
from fidjax.results.members import named_chunks
from fidjax.results.table import as_text_cells
from fidjax.tables.opening import open_source


def _id_of(audit: Audit, given: str) -> int:
    keys = pd.concat([audit.flaws["key"], audit.leads["key"]])
    ids = {name: id for id, key in keys.items() for name in (str(id), key)}
    check_choice("id or key of a flaw or a lead", given, list(ids))
    return ids[given]


def write_rows(saved: Path, id: str, file: Path, out: Path, flags: TableFlags) -> None:
    check_writable(out.parent, [out.name], [saved_audit(saved), file])
    audit = fidjax.load(saved_audit(saved))
    with working(MachineFlags("cpu")):
        table = translate.open_as_before(file, flags, audit.info)
        shown, names = audit.rows(_id_of(audit, id), table), list(map(str, table.empty.columns))
        # A code for missing, or a leading zero, is written as the file has it.
        as_written = open_source(file, "the table", replace(table.reading, missing=(), codes=names))
        with replacing(out) as draft, draft.open("w", encoding="utf-8-sig", newline="") as lines:
            header = as_text_cells(pd.DataFrame([[ROW, *names]], dtype=object))
            header.to_csv(lines, header=False, index=False)
            for chunk in named_chunks(as_written, names, names, as_written.reading):
                as_text_cells(chunk[shown[chunk.index]]).to_csv(lines, header=False)
    tell(f"Wrote {counted(shown.sum(), 'row')} of {len(shown):,} to {out}. Row numbers count from 0, below the header.")
