"""Load a saved model. Formats that run code when they are loaded need the user's permission."""

import importlib
import json
from pathlib import Path
from types import ModuleType

from fidjax.errors import InputError, blaming, listed
from fidjax.models.families.xgb import MISSING, SAVED_BY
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
    "sklearn.calibration._TemperatureScaling",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._classification.",
    "sklearn.metrics._ranking.",
    "sklearn.metrics._regression.",
    "sklearn.feature_selection._univariate_selection.",
    "sklearn.feature_selection._mutual_info.",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels.",
    "sklearn.cluster._bisect_k_means._BisectingTree",
    "sklearn.cluster._kmeans._kmeans_single_",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.metrics._dist_metrics.",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.model_selection._split.",
    "functools.partial",
    "numpy.dtype",
    "numpy.mean",
    "scipy.interpolate._bsplines.BSpline",
    "scipy.interpolate._bsplines._BSpline",
    "scipy._lib.array_api_compat.numpy._aliases.asarray",
    "scipy.sparse._csr.csr_matrix",
)


def _library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f"This model needs {name.split('.')[0]}. Install fidjax with the extra models.") from None


def _xgboost(path: Path, missing: float | None) -> Estimator:
    booster = _library("xgboost").Booster(model_file=bytearray(path.read_bytes()))
    if (wrapper := booster.attr("scikit_learn")) is not None:
        booster.set_attr(**{SAVED_BY: json.loads(wrapper).get("_estimator_type", "regressor")})
    if missing is not None:
        booster.set_attr(**{MISSING: str(missing)})
    return booster


def load_model(path: Path, trust: bool = False, missing: float | None = None) -> Estimator:
    """`missing` is for an XGBoost file, the one kind that loses it."""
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
            return _xgboost(path, missing)
        if head.startswith(b"CBM1"):
            return _library("catboost").CatBoost().load_model(str(path))
        if not trust:
            raise InputError(
                f"{path} is not a skops, XGBoost, LightGBM or CatBoost file. Loading a pickle or joblib file runs "
                "code: add --allow-pickle if you trust it."
            )
        return _library("joblib").load(path)
