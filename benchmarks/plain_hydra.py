"""A sweep as Hydra and MLflow give it out of the box. scale.py writes its config folder."""

import json
import os
import time
from pathlib import Path

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import hydra
import mlflow
from omegaconf import DictConfig, OmegaConf

METRIC_NAMES = json.loads(Path("metric_names.json").read_text())


def flat(tree: dict, prefix: str = "") -> dict:
    values = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            values |= flat(value, f"{prefix}{name}.")
        elif value is not None and not name.startswith("_"):
            values[f"{prefix}{name}"] = value
    return values


@hydra.main(config_name="config", version_base="1.3")
def job(config: DictConfig) -> None:
    with open("starts", "a") as starts:
        print(time.time(), file=starts)
    start_s = time.perf_counter()
    for _ in range(config.policy.iterations):
        (lambda: None)()
    time_s = (time.perf_counter() - start_s) / config.policy.iterations
    with mlflow.start_run():
        mlflow.log_params(flat(OmegaConf.to_container(config, resolve=True)))
        mlflow.log_metrics(dict.fromkeys(METRIC_NAMES, time_s))


if __name__ == "__main__":
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    job()
