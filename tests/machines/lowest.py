"""Prints pip constraints that hold each of the product's dependencies to the lowest version that it declares."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
extras = [need for extra in ("msk", "registry", "s3") for need in project["optional-dependencies"][extra]]
for need in project["dependencies"] + extras:
    if bound := re.match(r"([\w.-]+)>=([\d.]+)", need):
        print(f"{bound[1]}=={bound[2]}")
