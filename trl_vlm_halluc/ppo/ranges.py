"""The ranges of `VLMPPOConfig`'s numbers. They stand apart so that the command can check them without torch."""

from typing import Any

from trl_vlm_halluc.settings import NOT_NEGATIVE, POSITIVE, SHARE


def check_ranges(config: Any) -> None:
    POSITIVE.check(
        config,
        "total_episodes num_generations response_length temperature local_rollout_forward_batch_size kl_horizon "
        "per_device_train_batch_size per_device_eval_batch_size gradient_accumulation_steps num_mini_batches "
        "num_ppo_epochs cliprange cliprange_value lora_layer_share",
    )
    NOT_NEGATIVE.check(
        config,
        "num_train_epochs kl_coef kl_target vf_coef question_weight lora_r num_virtual_tokens feature_cache_gb "
        "learning_rate soft_prompt_learning_rate critic_learning_rate seed",
    )
    SHARE.check(config, "gamma lam word_gamma lora_layer_share weight_averaging")
