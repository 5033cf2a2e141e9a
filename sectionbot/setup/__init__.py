"""This package writes the first config, checks the set-up, and shows offers at a terminal."""
