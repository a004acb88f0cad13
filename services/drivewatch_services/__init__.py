"""All wiring: the command line, the live processes and the offline commands."""
