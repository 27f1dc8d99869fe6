"""Plot-ready arrays and figures."""
