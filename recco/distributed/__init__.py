"""Fitting and serving on Dask."""
