"""Print pip constraints that hold each requirement with a lower bound to that release."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for requirement in map(Requirement, [*project["dependencies"], *extras["delta"], *extras["dev"]]):
        for bound in requirement.specifier:
            if bound.operator == ">=":
                release = bound.version if bound.version.count(".") > 1 else f"{bound.version}.0"
                print(f"{requirement.name}=={release}.*")
