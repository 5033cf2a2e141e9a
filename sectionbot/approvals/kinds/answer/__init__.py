"""Answering the requests that Airflow's own operators make of a person."""
