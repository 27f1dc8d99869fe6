"""Sampling designs. A design builds any of its rows on demand instead of storing them."""
