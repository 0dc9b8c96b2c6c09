"""The command line's options, each declared once. This module imports nothing heavy."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option
from typer.models import OptionInfo


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> OptionInfo:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


File = Annotated[Path, Argument(help="CSV, Parquet, xlsx, Stata or SAS file, or a Parquet folder.", show_default=False)]
Saved = Annotated[Path, Argument(help="A saved audit, or the folder that holds one.", show_default=False)]
Target = Annotated[str | None, _option("Data", "The column to predict.", metavar="COL")]
Sensitive = Annotated[list[str], _option("Data", "The columns that define subgroups.", metavar="COL,COL")]
Attributes = Annotated[list[str] | None, _option("Data", "The columns that define subgroups.", metavar="COL,COL")]
Prediction = Annotated[str | None, _option("Model", "A column of deployed scores, in place of a model.", metavar="COL")]
Ignore = Annotated[list[str] | None, _option("Data", "Columns to leave out of the model.", metavar="COL,COL")]
Categorical = Annotated[list[str] | None, _option("Data", "Columns whose numbers are codes.", metavar="COL,COL")]
Weights = Annotated[str | None, _option("Data", "The column of sample weights.", metavar="COL")]
Groups = Annotated[str | None, _option("Data", "The column that says whose each row is.", metavar="COL")]
Holdout = Annotated[str, _option("Data", "Share of rows held out (0.2), or a true/false column.", metavar="SHARE")]
Unseen = Annotated[str, _option("Data", "A true/false column: the rows that the model never saw.", metavar="COL")]
Missing = Annotated[
    list[str] | None,
    _option("Data", "A value that stands for missing, in all columns or one; repeatable.", metavar="[COL=]VALUE"),
]
Decimal = Annotated[str | None, _option("Data", "The decimal mark, where the file leaves it open.", metavar=".|,")]
Sheet = Annotated[str | None, _option("Data", "The sheet of a workbook.", metavar="NAME")]
Encoding = Annotated[str | None, _option("Data", "A text file's encoding, such as cp1250.", metavar="NAME")]
Columns = Annotated[list[str] | None, _option("Data", "The names, for a file without a header.", metavar="COL,COL")]
Dates = Annotated[str | None, _option("Data", "How to read 01/02/2024: day-first or month-first.", metavar="ORDER")]
FeatureGroup = Annotated[
    list[str] | None,
    _option(
        "Data",
        "Columns audited as one feature; * stands for any text. Repeatable.",
        "--feature-groups",
        metavar="NAME=COL,COL",
    ),
]
Data = Annotated[Path | None, _option("Data", "The table that was explained, with the sensitive columns.")]

Model = Annotated[
    Path | None, _option("Model", "A skops, XGBoost, LightGBM or CatBoost file. Without it, one is fitted.")
]
EarlierModel = Annotated[Path | None, _option("Model", "The model in use, or the earlier of two.")]
LaterModel = Annotated[Path | None, _option("Model", "The later of two models.")]
AllowPickle = Annotated[bool, _option("Model", "Load a pickle or joblib model, which runs its code.", "--allow-pickle")]
ModelMissing = Annotated[
    float | None, _option("Model", "What an XGBoost file took as missing: -999, say, or nan.", metavar="NUMBER")
]
Notion = Annotated[str | None, _option("Model", "shap (default), lime, grad, integrated or linear.", metavar="NAME")]
Output = Annotated[str | None, _option("Model", "probability, margin, label or value.", metavar="NAME")]
Class = Annotated[
    str | None, _option("Model", "The class to explain. An audit takes all by default.", "--class", metavar="LABEL")
]
Threshold = Annotated[float | None, _option("Model", "The deployed cut-off on the model's score.", metavar="NUMBER")]
Offset = Annotated[str | None, _option("Model", "The column added to the margin, as log exposure is.", metavar="COL")]
Background = Annotated[Path | None, _option("Model", "A table of background rows, all of which are used.")]
Samples = Annotated[int | None, _option("Model", "LIME's pool, SHAP's walks or integration steps.", metavar="N")]
Package = Annotated[bool, _option("Model", "Run the shap or lime package itself.", "--package")]
Importances = Annotated[Path | None, _option("Model", "A file from `fidjax explain`.")]
Link = Annotated[str, _option("Model", "LIN-FID's regression: linear (default) or logit.", metavar="NAME")]
FitRows = Annotated[int | None, _option("Model", "Rows to draw the training sample from (250,000).", metavar="N")]

Checks = Annotated[
    str | None,
    _option("Search", "Of recording, reliability, outcome, use, proxy and direct (all); or none.", metavar="NAME,NAME"),
]
Method = Annotated[str, _option("Search", "best (default), game, threshold, rule or marginal.", metavar="NAME")]
Measure = Annotated[str, _option("Search", "both (default), signed or magnitude.", metavar="NAME")]
Sizes = Annotated[str | None, _option("Search", "auto, paper, or bands such as 0.01-0.05,0.05-0.2.", metavar="BANDS")]
Part = Annotated[str, _option("Search", "all (default), or use: beyond the feature's own value.", metavar="NAME")]
Alpha = Annotated[
    float, _option("Search", "The chance of any false finding, and of any false lead (0.05).", metavar="SHARE")
]
Negligible = Annotated[float, _option("Search", "The least share of total importance (0.01).", metavar="SHARE")]
ChangeAlpha = Annotated[float, _option("Search", "The chance of any false change (0.05).", metavar="SHARE")]
LeastMagnitude = Annotated[float, _option("Search", "The least magnitude that is listed (0.05).", metavar="SIZE")]
MaxRules = Annotated[int, _option("Search", "Rules to score before a beam takes over (1,000,000).", metavar="N")]
Preset = Annotated[bool, _option("Search", "The paper's constants for the game and LIN-FID.", "--paper-constants")]
Seed = Annotated[int, _option("Search", "Seed of the split and all else (0).", metavar="N")]

Out = Annotated[Path, _option("Results", "The folder to write (fidjax-out).", metavar="DIR")]
Json = Annotated[bool, _option("Results", "Print JSON instead of a table.", "--json")]
FailAbove = Annotated[
    float | None, _option("Results", "Exit with 1 if a finding's share of total importance is larger.", metavar="SHARE")
]
FailOnChange = Annotated[
    float | None,
    _option("Results", "Exit with 1 if a change's magnitude is larger: 0.2 is small, 0.8 large.", metavar="SIZE"),
]
FailOnNew = Annotated[
    bool, _option("Results", "Exit with 1 if there is a flaw or a lead that is not known.", "--fail-on-new")
]
Known = Annotated[Path | None, _option("Results", "A TOML file of the keys that you have looked into.", metavar="FILE")]
FailUnlessGone = Annotated[
    list[str] | None,
    _option("Results", "Exit with 1 unless these are gone: ids, checks, leads, flaws, or all.", metavar="ID,CHECK"),
]

Device = Annotated[str | None, _option("Machine", "cpu, gpu, or one device as gpu:0.", metavar="NAME")]
WorkerDevice = Annotated[str | None, _option("Machine", "The same for the scheduler's workers.", metavar="NAME")]
Memory = Annotated[str | None, _option("Machine", "Working memory on each device, such as 4GB.", metavar="SIZE")]
ChunkRows = Annotated[int | None, _option("Machine", "Rows read at a time.", metavar="N")]
Scheduler = Annotated[str | None, _option("Machine", "A Dask scheduler to work on.", metavar="ADDRESS")]
