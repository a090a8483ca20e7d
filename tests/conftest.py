import os
import shutil
from pathlib import Path

import pytest
from word_verifier import WordVerifier

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # the stock GRPOTrainer would report each test
SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Real photos and files that the repository may not carry. CI sets REQUIRE_SHARED, and fails without them."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("REQUIRE_SHARED") else pytest.skip)("needs the real data in ../shared")
    return SHARED


@pytest.fixture
def browser_page():
    """A page of a real browser, with no network."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("REQUIRE_SHARED") else pytest.skip)("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_context(offline=True).new_page()


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """Every test starts with empty caches, and leaves the user's alone."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TRL_VLM_HALLUC_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def default_verifier(monkeypatch):
    """Stands in for the real one, which `eval` would otherwise load in every test."""
    monkeypatch.setattr("trl_vlm_halluc.verifiers.load.DEFAULT_VERIFIER", verifier := WordVerifier())
    return verifier


@pytest.fixture(scope="session")
def tiny_model_dir(tmp_path_factory):
    import tiny

    return tiny.save(tiny.smolvlm, tmp_path_factory.mktemp("tiny_smolvlm"))


FAMILIES = "smolvlm llava llava_next qwen2_vl qwen2_5_vl qwen3_vl instructblip_vicuna instructblip_t5"
STOCK_FAMILIES = "gemma3 internvl lfm2_vl qwen3_vl_moe qwen4"


@pytest.fixture(scope="session", params=[*FAMILIES.split(), *STOCK_FAMILIES.split()])
def family_dir(request, tmp_path_factory):
    """A small model of each family in turn."""
    import tiny

    return tiny.save(tiny.FAMILIES[request.param], tmp_path_factory.mktemp(request.param))
