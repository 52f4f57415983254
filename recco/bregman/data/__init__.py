"""The kinds of `Cells`: matrices in memory, cubes, and rows spread over machines."""
