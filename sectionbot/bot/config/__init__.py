"""The config file and the environment: reading, checking and reloading them."""
