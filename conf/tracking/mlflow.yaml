# Logs to MLflow: a SQLite file in output_dir, or a server.
defaults:
  - /gpuexp_schema/mlflow@_here_
  - _self_

uri: null
experiment: gpuexp
timeout_s: 30
