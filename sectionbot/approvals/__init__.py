"""An offer's life, from being found in Airflow to its outcome. CONTRIBUTING.md describes the folders."""
