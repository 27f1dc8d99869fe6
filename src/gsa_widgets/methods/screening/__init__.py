"""Screening methods, which vary one input or group at a time."""
