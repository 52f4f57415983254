"""What a fitted model is used for: lists, updates, explanations, similar items and files."""
