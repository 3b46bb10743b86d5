"""The public functions. The command line calls these and adds nothing but printing."""
