"""The paper's two synthetic data sets and five tasks, and a simulated table with known faults.

>>> task = load("planted")
>>> task.X.shape
(4000, 6)
"""

from fidjax.datasets.synthetic import baseline, faulty, planted
from fidjax.datasets.task import Task
from fidjax.datasets.tasks import NAMES, bank, compas_d, compas_r, folktables, load, student

__all__ = [
    "NAMES",
    "Task",
    "bank",
    "baseline",
    "compas_d",
    "compas_r",
    "faulty",
    "folktables",
    "load",
    "planted",
    "student",
]
