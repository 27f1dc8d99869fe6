"""The widget, its session and the magics."""
