# DeepSpeed ZeRO-3: the backbone is sharded too, except during a rollout. Set the count with --num_processes.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
deepspeed_config:
  zero_stage: 3
  zero3_init_flag: false
  offload_optimizer_device: none
  offload_param_device: none
num_machines: 1
num_processes: 8
mixed_precision: bf16
use_cpu: false
