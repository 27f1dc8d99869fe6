"""File formats: tables, saved studies, caches, run ids and atomic writes."""
