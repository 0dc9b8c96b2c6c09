"""The published figures of Chang, Fishman and Neel (arXiv 2303.01704), by this package's column names."""

# (task, notion) → feature, everyone's mean, the subgroup's mean, size
TABLE_1 = {
    ("student", "lime"): ("failures", -0.006, -0.011, 0.01),
    ("student", "shap"): ("absences", -0.15, -2.1, 0.02),
    ("student", "linear"): ("Fjob_at_home", 21.7, -4.0, 0.03),
    ("compas-r", "lime"): ("age", 0.0009, -0.14, 0.05),
    ("compas-r", "shap"): ("age", 0.012, 0.41, 0.04),
    ("compas-r", "linear"): ("race_Native American", 0.5, 1.17, 0.04),
    ("compas-r", "grad"): ("charge_arrest case no charge", 0.09, 0.02, 0.05),
    ("compas-d", "lime"): ("age", -0.0003, -0.06, 0.02),
    ("compas-d", "shap"): ("age", 0.06, 2.35, 0.07),
    ("compas-d", "linear"): ("race_Caucasian", 6.7, 10.7, 0.04),
    ("bank", "lime"): ("nr.employed", -0.003, 0.03, 0.03),
    ("bank", "shap"): ("euribor3m", -0.004, 0.016, 0.03),
    ("bank", "linear"): ("education_illiterate", -0.07, -0.0045, 0.01),
    ("folktables", "lime"): ("AGEP", -0.0007, -0.11, 0.21),
    ("folktables", "shap"): ("SCHL", 0.023, 0.15, 0.03),
    ("folktables", "linear"): ("COW_6", -0.26, -0.06, 0.02),
}

# The subgroup's positive rate, TPR, FPR and calibration error, less everyone's
TABLE_2 = {
    ("compas-r", "lime"): (-0.16, -0.2, -0.07, 0.24),
    ("compas-r", "shap"): (0.37, 0.26, 0.4, -0.12),
    ("compas-r", "grad"): (-0.24, -0.35, -0.12, 0.37),
    ("bank", "lime"): (0.11, 0.08, 0.07, -0.15),
    ("bank", "shap"): (0.11, 0.08, 0.07, -0.17),
    ("folktables", "lime"): (-0.15, -0.09, -0.07, 0.19),
    ("folktables", "shap"): (0.17, 0.2, 0.05, -0.09),
}

# The top feature of GerryFair's subgroup, and its AVG-FID
TABLE_3 = {
    ("compas-r", "lime"): ("age", 0.04),
    ("compas-r", "shap"): ("age", 0.06),
    ("compas-r", "grad"): ("sex_Male", 0.03),
    ("bank", "lime"): ("nr.employed", 0.008),
    ("bank", "shap"): ("emp.var.rate", 0.004),
    ("folktables", "lime"): ("AGEP", 0.05),
    ("folktables", "shap"): ("AGEP", 0.05),
}

TABLE_5 = {
    "baseline": {"x3": 0.13, "x2": 0.06, "x1": 0.04},
    "planted": {"race_hispanic": 27.13, "age": 10.6, "x2": 1.78, "race_black": 0.03},
}

# (notion, model) → AVG-FID by feature, on COMPAS R
TABLES_6_AND_7 = {
    ("lime", "forest"): {"age": 0.144, "priors_count": 0.089, "juv_other_count": 0.055},
    ("lime", "logistic"): {"age": 0.21, "priors_count": 0.092, "juv_other_count": 0.055},
    ("shap", "forest"): {"age": 0.4, "priors_count": 0.11},
    ("shap", "logistic"): {"age": 0.21, "priors_count": 0.14},
}

CASE_STUDY = {
    "size": 0.09,
    "accuracy less everyone's": -0.01,
    "FPR less everyone's": 0.01,
    "separate model: change in accuracy": 0.07,
    "separate model: change in FPR": -0.075,
}
