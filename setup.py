"""The one thing that pyproject.toml cannot say: find the packages, and ship recipes/ and the demo's adapter in them."""

from setuptools import find_namespace_packages, setup

RECIPES = "trl_vlm_halluc.shipped_recipes"
ADAPTER = "trl_vlm_halluc.shipped_adapter"

setup(
    packages=[*find_namespace_packages(include=["trl_vlm_halluc*"]), RECIPES, f"{RECIPES}.accelerate", ADAPTER],
    package_dir={RECIPES: "recipes", ADAPTER: "examples/adapters/smolvlm-256m-human-free"},
)
