"""Load a saved model. Formats that run code when they are loaded need the user's permission."""

import importlib
from pathlib import Path
from types import ModuleType

from fidjax.errors import InputError, blaming, listed
from fidjax.models.families.xgb import STOPS_EARLY
from fidjax.types import Estimator

# What scikit-learn's own estimators hold, beyond the types that skops trusts by itself.
_TRUSTED = (
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn._loss.",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.neural_network._stochastic_optimizers.",
    "sklearn.utils.validation.check_array",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._dist_metrics.",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.model_selection._split.",
    "functools.partial",
    "numpy.dtype",
)


def _library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f"This model needs {name.split('.')[0]}. Install fidjax with the extra models.") from None


def load_model(path: Path, trust: bool = False) -> Estimator:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path given for the model.")
    with path.open("rb") as file:
        head = file.read(16)
    with blaming(f"Could not load {path}", "Save it with skops, or with a booster's own save_model."):
        if head.startswith(b"PK"):
            skops = _library("skops.io")
            held = skops.get_untrusted_types(file=path)
            if not trust and (unknown := [name for name in held if not name.startswith(_TRUSTED)]):
                raise InputError(
                    f"{path} holds {listed(unknown, 3)}, which can run code. Add --allow-pickle if you trust it."
                )
            return skops.load(path, trusted=held)
        if head.startswith(b"tree"):
            return _library("lightgbm").Booster(model_file=str(path))
        if head.lstrip().startswith(b"{"):
            booster = _library("xgboost").Booster(model_file=bytearray(path.read_bytes()))
            # A wrapper that stopped early predicted with its best trees only. A slice would lose the levels' names.
            booster.set_attr(**{STOPS_EARLY: "yes"})
            return booster
        if head.startswith(b"CBM1"):
            return _library("catboost").CatBoost().load_model(str(path))
        if not trust:
            raise InputError(
                f"{path} is not a skops, XGBoost, LightGBM or CatBoost file. Loading a pickle or joblib file runs "
                "code: add --allow-pickle if you trust it."
            )
        return _library("joblib").load(path)
