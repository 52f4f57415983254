"""Ordinal Bayesian matrix factorisation (BPMF) with regression priors, time and co-clusters."""
