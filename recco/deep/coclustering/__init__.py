"""The engine of `DeepCoclustering`. Its spectral start and preset choice need no torch."""
