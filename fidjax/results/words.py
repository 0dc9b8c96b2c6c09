"""An audit in words: for a terminal, a notebook and the report alike."""

import html
import io
import re

import pandas as pd
from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from fidjax.inference.verdicts import CONFIRMED
from fidjax.pipeline.summary import Info

SHOWN = 10
CAUTION = (
    "A disparity is a lead, not proof of unfairness. It says that the model leans on a feature differently for a "
    "group. Whether that is a fault of the data, of the model, or a true difference takes knowledge of the field."
)
_NOTIONS = {
    "shap": "SHAP value",
    "lime": "LIME weight",
    "grad": "gradient",
    "integrated": "integrated gradient",
    "linear": "coefficient",
}
_KINDS = {
    "use": "The same values of the feature are treated differently in this group.",
    "values": "Mostly, this group has other values of the feature; the same values are treated much alike.",
    "both": "This group has other values of the feature, and the same values are treated differently too.",
}


def figure(value: float, signed: bool = False) -> str:
    if pd.isna(value):
        return "n/a"
    text = f"{value:+,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:+.3g}"
    return (text if signed else text.removeprefix("+")).replace("-", "−")


def percent(share: float) -> str:
    return "n/a" if pd.isna(share) else f"{share:.1%}"


def p_value(p: float) -> str:
    return "n/a" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def measure_name(measure: str, info: Info) -> str:
    name = _NOTIONS.get(info["notion"], "importance")
    return f"absolute {name}" if measure == "magnitude" else name


def quantity(measure: str, info: Info) -> str:
    name = measure_name(measure, info)
    return f"{name} beyond what the feature's value explains" if info["options"]["part"] == "use" else name


def claim(row: pd.Series, info: Info) -> str:
    """What the feature does in the group."""
    up = row["fid"] > 0
    if row["measure"] == "magnitude":
        return f"matters {'more' if up else 'less'}"
    if info["notion"] in ("linear", "grad"):
        return f"has a {'higher' if up else 'lower'} slope"
    return (
        f"pushes the output {'up' if up else 'down'}"
        if info["notion"] in _NOTIONS
        else f"is {'higher' if up else 'lower'}"
    )


def sentences(row: pd.Series, info: Info) -> list[str]:
    if pd.isna(row["p_adjusted"]):
        return [f"Where {row['in_words']}, the disparity of {row['feature']} is not estimable on the held-out rows."]
    mean = "" if info["notion"] == "linear" else "mean "
    told = [
        f"{row['feature']} {claim(row, info)} where {row['in_words']}.",
        f"In this group, {percent(row['size'])} of the rows, its {mean}{quantity(row['measure'], info)} is "
        f"{figure(row['in_subgroup'])}, against {figure(row['population'])} for everyone: a difference of "
        f"{figure(row['fid'], True)} (95% interval {figure(row['ci_low'])} to {figure(row['ci_high'])}).",
    ]
    if row["verdict"] != CONFIRMED:
        return [*told, f"This is no finding: its verdict is '{row['verdict']}'."]
    return told + ([_KINDS[row["kind"]]] if row["kind"] else [])


def headline(candidates: pd.DataFrame) -> str:
    count, tested = (candidates["verdict"] == CONFIRMED).sum(), candidates[candidates["p_adjusted"].notna()]
    if count:
        return (
            f"{count:,} finding{'s' * int(count != 1)}, confirmed on held-out rows, among {len(tested):,} candidates."
        )
    if tested.empty:
        return "Not estimable: no candidate has a subgroup with enough held-out rows to test it."
    # The feature with the largest spread is the one in which a disparity would matter most.
    widest = tested[tested["feature"] == tested.at[tested["spread"].idxmax(), "feature"]]
    row = widest.loc[(widest["size"] - 0.1).abs().idxmin()]
    return (
        f"No disparity found among {len(tested):,} candidates tested. A smaller one could have been missed: for "
        f"{row['feature']}, in a group of {percent(row['size'])} of the rows, one below {figure(row['detectable'])}."
    )


def facts(info: Info) -> dict[str, str]:
    score = ", ".join(f"{name} {figure(value)}" for name, value in info["score"].items())
    if score and not info.get("fitted_here"):
        score += " (it may have been fitted on these rows)"
    rows = f"{info['training_rows']:,} training and {info['held_out_rows']:,} held-out rows"
    return {
        "Data": f"{info['data']}: {rows}{', weighted' * info['weighted']}; {info['features']:,} features",
        "Sensitive": ", ".join(info["sensitive"]),
        "Model": f"{info.get('model', 'not stated')}; held-out score: {score or 'not available'}",
        "Importance": f"{info['explainer']}; output: {info['output']}; unit: {info['unit']}",
    }


def summary(findings: pd.DataFrame, info: Info) -> pd.DataFrame:
    """The findings as text, under short headings."""
    rows = [
        (
            id, str(row["feature"]), claim(row, info), row["in_words"], percent(row["size"]),
            figure(row["population"]), figure(row["in_subgroup"]),
            f"{figure(row['fid'], True)} ({figure(row['ci_low'])} to {figure(row['ci_high'])})",
            p_value(row["p_adjusted"]), row["kind"] or "n/a",
        )
        for id, row in findings.iterrows()
    ]  # fmt: skip
    headings = ["id", "Feature", "Finding", "Subgroup", "Size", "Everyone", "Group", "FID (95%)", "p", "Kind"]
    return pd.DataFrame(rows, columns=headings).set_index("id")


def printable(text: str) -> Text:
    """A name must not be read as markup, nor as a terminal's control code."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text))


def terminal(candidates: pd.DataFrame, findings: pd.DataFrame, info: Info, notes: list[str]) -> Group:
    lines: list[RenderableType] = [
        Text.assemble((f"{key}: ", "bold"), printable(value)) for key, value in facts(info).items()
    ]
    lines += [Text.assemble(("Note: ", "yellow"), printable(text)) for text in notes]
    lines += ["", Text.assemble(printable(headline(candidates)), style="bold")]
    if len(findings):
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for heading in ("id", "Feature", "Subgroup", "Size", "All → group", "FID (95%)", "Kind"):
            table.add_column(heading, overflow="fold", no_wrap=heading in ("id", "Size", "Kind"))
        for id, row in summary(findings[:SHOWN], info).iterrows():
            cells = str(id), f"{row['Feature']} {row['Finding']}", row["Subgroup"], row["Size"]
            table.add_row(
                *map(printable, (*cells, f"{row['Everyone']} → {row['Group']}", row["FID (95%)"], row["Kind"]))
            )
        lines += [
            table,
            *[Text(f"{len(findings) - SHOWN:,} more are in the findings table.")] * (len(findings) > SHOWN),
        ]
    return Group(*lines)


def as_text(shown: Group) -> str:
    Console(file=(text := io.StringIO()), width=120, force_jupyter=False, color_system=None).print(shown)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines()).rstrip()


def notebook(candidates: pd.DataFrame, findings: pd.DataFrame, info: Info, notes: list[str]) -> str:
    lines = [
        f"<b>{key}:</b> {html.escape(value)}" for key, value in [*facts(info).items(), *(("Note", n) for n in notes)]
    ]
    with pd.option_context("display.max_colwidth", None):
        table = summary(findings[:SHOWN], info).to_html(border=0) if len(findings) else ""
    # The classes keep MathJax from reading a dollar sign in a name as mathematics.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<p><b>{html.escape(headline(candidates))}</b></p>{table}<p>{'<br>'.join(lines)}</p></div>"
