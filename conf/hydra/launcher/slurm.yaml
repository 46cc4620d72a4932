# A job with one GPU for each point. Hydra's submitit_slurm has the other keys.
defaults:
  - submitit_slurm
  - _self_

gpus_per_node: 1
cpus_per_task: 4
# A point's default timeout_s, and time to start.
timeout_min: 15
