"""Model evaluation: the output store, model identity, scheduling, executors and failures."""
