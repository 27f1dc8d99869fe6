"""External simulators: design export, run status, ingestion and other tools' designs."""
