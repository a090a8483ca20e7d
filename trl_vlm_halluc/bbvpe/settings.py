"""The settings of a localiser and of a router's training. Nothing heavy is imported, so that they can be flags."""

from dataclasses import dataclass

from trl_vlm_halluc.settings import NOT_NEGATIVE, POSITIVE, SHARE, Rule, one_of, setting

GIVEN_BOXES = "boxes"
DEFAULT_LOCALISER = "facebook/sam2.1-hiera-tiny"
DEFAULT_LOCALISER_SIZE = 512
OBJECTIVES = ("all_scores", "best_prompt")
SCORES = ("questions", "caption_f1")


@dataclass(frozen=True)
class LocaliserConfig:
    """What finds the objects that a visual prompt marks."""

    localiser: str = setting(
        DEFAULT_LOCALISER, f"A SAM 2 model, an object detector, or '{GIVEN_BOXES}' for those of the photos' labels."
    )
    localiser_image_size: int | None = setting(
        None, f"The size at which it sees a picture: {DEFAULT_LOCALISER_SIZE} for the default, else its own.", type=int
    )
    points_per_side: int = setting(8, "Of the grid that SAM 2 is prompted with.")
    localiser_threshold: float | None = setting(
        None, "The score from which a detector's box is marked: by default, that from which it labels.", type=float
    )
    max_objects: int = setting(3, "How many objects are marked at most.")

    def __post_init__(self) -> None:
        POSITIVE.check(self, "localiser_image_size points_per_side max_objects")
        SHARE.check(self, "localiser_threshold")


@dataclass(frozen=True)
class RouterConfig:
    """How a router is trained."""

    encoder: str = setting("google/siglip-base-patch16-224", "A CLIP or SigLIP model, which stays frozen.")
    objective: str = setting(
        "all_scores",
        "all_scores predicts each prompt's gain, on every picture. best_prompt is the paper's cross-entropy, on "
        "pictures with one best prompt.",
        choices=OBJECTIVES,
    )
    hidden_size: int = setting(256, "Of the MLP.")
    dropout: float = setting(0.2, "Of its hidden layer.")
    learning_rate: float = setting(3e-4, "AdamW's.")
    weight_decay: float = setting(0.01, "AdamW's.")
    batch_size: int = setting(32, "Pictures a step.")
    num_train_epochs: int = setting(40, "Passes over the pictures, at most.")
    patience: int = setting(5, "Stop after so many epochs with no progress on pictures set aside. 0 never stops.")
    folds: int = setting(5, "Of the cross-validation that measures the gain over no prompt.")
    require_gain: bool = setting(True, "Draw nothing unless the 95% interval of that gain is above 0.")
    seed: int = setting(0, "Of the folds, the first weights and the order of the pictures.")

    def __post_init__(self) -> None:
        one_of(*OBJECTIVES).check(self, "objective")
        POSITIVE.check(self, "hidden_size learning_rate batch_size num_train_epochs")
        NOT_NEGATIVE.check(self, "weight_decay patience seed")
        Rule("from 0 to below 1", lambda value: 0 <= value < 1).check(self, "dropout")
        Rule("2 or more", lambda value: value >= 2).check(self, "folds")
