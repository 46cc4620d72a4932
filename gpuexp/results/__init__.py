"""The record, its statistics, its folder and MLflow."""
