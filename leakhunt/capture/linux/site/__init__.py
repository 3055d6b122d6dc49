"""The folder that `leakhunt run` puts on PYTHONPATH."""
