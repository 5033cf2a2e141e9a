"""The plugin previews and runs a section from Airflow itself. Every Airflow process imports this file."""
