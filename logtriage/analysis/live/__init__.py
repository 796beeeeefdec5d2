"""Judges results that were computed rather than logged: two arrays, a model's runs, a machine's probes."""
