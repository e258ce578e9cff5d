"""Glaciers in batches: what the workflow plans, and what each of its jobs does."""
