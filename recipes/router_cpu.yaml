# A router on 2 cores, as examples/routers/smolvlm-256m was made. Give it to `router collect`, `train` and `eval`.
model_name_or_path: HuggingFaceTB/SmolVLM-256M-Instruct
dtype: bfloat16  # faster only where the CPU has bfloat16 instructions: elsewhere give --dtype float32
max_images: 300
chair_images: 100

localiser: facebook/sam2.1-hiera-tiny
localiser_image_size: 512
points_per_side: 8
encoder: google/siglip-base-patch16-224
