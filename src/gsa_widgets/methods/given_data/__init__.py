"""Given-data methods, which accept any sample of inputs and outputs."""
