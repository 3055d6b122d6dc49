"""The main job: when to take a snapshot and when to stop. `hunt`, `run` and `report` are this."""
