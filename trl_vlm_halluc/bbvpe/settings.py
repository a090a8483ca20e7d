"""The settings of a localiser and of a router's training. Nothing heavy is imported, so that they can be flags."""

from dataclasses import dataclass, field
from typing import Any

from trl_vlm_halluc.errors import InputError

GIVEN_BOXES = "boxes"
DEFAULT_LOCALISER = "facebook/sam2.1-hiera-tiny"
DEFAULT_LOCALISER_SIZE = 512
OBJECTIVES = ("all_scores", "best_prompt")
SCORES = ("questions", "caption_f1")


def _setting(default: Any, help: str, **flag: Any) -> Any:
    return field(default=default, metadata={"help": help, "type": type(default), **flag})


def _require(config: Any, names: str, holds: Any, rule: str) -> None:
    for name in names.split():
        if (value := getattr(config, name)) is not None and not holds(value):
            raise InputError(f"{name} must be {rule}, not {value!r}.")


@dataclass(frozen=True)
class LocaliserConfig:
    """What finds the objects that a visual prompt marks."""

    localiser: str = _setting(
        DEFAULT_LOCALISER, f"A SAM 2 model, an object detector, or '{GIVEN_BOXES}' for those of the photos' labels."
    )
    localiser_image_size: int | None = _setting(
        None, f"The size at which it sees a picture: {DEFAULT_LOCALISER_SIZE} for the default, else its own.", type=int
    )
    points_per_side: int = _setting(8, "Of the grid that SAM 2 is prompted with.")
    localiser_threshold: float | None = _setting(
        None, "The score from which a detector's box is marked: by default, that from which it labels.", type=float
    )
    max_objects: int = _setting(3, "How many objects are marked at most.")

    def __post_init__(self) -> None:
        _require(self, "localiser_image_size points_per_side max_objects", lambda value: value > 0, "above 0")
        _require(self, "localiser_threshold", lambda value: 0 <= value <= 1, "from 0 to 1")


@dataclass(frozen=True)
class RouterConfig:
    """How a router is trained."""

    encoder: str = _setting("google/siglip-base-patch16-224", "A CLIP or SigLIP model, which stays frozen.")
    objective: str = _setting(
        "all_scores",
        "all_scores predicts each prompt's gain, on every picture. best_prompt is the paper's cross-entropy, on "
        "pictures with one best prompt.",
        choices=OBJECTIVES,
    )
    hidden_size: int = _setting(256, "Of the MLP.")
    dropout: float = _setting(0.2, "Of its hidden layer.")
    learning_rate: float = _setting(3e-4, "AdamW's.")
    weight_decay: float = _setting(0.01, "AdamW's.")
    batch_size: int = _setting(32, "Pictures a step.")
    num_train_epochs: int = _setting(40, "Passes over the pictures, at most.")
    patience: int = _setting(5, "Stop after so many epochs with no progress on pictures set aside. 0 never stops.")
    folds: int = _setting(5, "Of the cross-validation that measures the gain over no prompt.")
    require_gain: bool = _setting(True, "Draw nothing unless the 95% interval of that gain is above 0.")
    seed: int = _setting(0, "Of the folds, the first weights and the order of the pictures.")

    def __post_init__(self) -> None:
        _require(self, "objective", OBJECTIVES.__contains__, " or ".join(OBJECTIVES))
        _require(self, "hidden_size learning_rate batch_size num_train_epochs", lambda value: value > 0, "above 0")
        _require(self, "weight_decay patience seed", lambda value: value >= 0, "0 or more")
        _require(self, "dropout", lambda value: 0 <= value < 1, "from 0 to below 1")
        _require(self, "folds", lambda value: value >= 2, "2 or more")
