"""The folder that `leakhunt run` puts on PYTHONPATH where ptrace is not allowed."""
