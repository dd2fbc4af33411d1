"""What a run minimises: a model's cross-validated error, or the user's function."""
