"""What every kind of offer shares while it writes to Airflow: the steps of a job, and recording its result."""
