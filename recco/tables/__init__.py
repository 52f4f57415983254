"""Columns of cells, from a file or a frame, and the ids, numbers, words and times in them."""
