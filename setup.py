"""The one thing that pyproject.toml cannot say: find the packages, and ship recipes/ inside them."""

from setuptools import find_namespace_packages, setup

RECIPES = "trl_vlm_halluc.shipped_recipes"

setup(
    packages=[*find_namespace_packages(include=["trl_vlm_halluc*"]), RECIPES, f"{RECIPES}.accelerate"],
    package_dir={RECIPES: "recipes"},
)
