"""Adapters that give functions, estimators, tree ensembles and torch modules one interface."""
