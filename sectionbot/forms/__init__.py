"""Forms made of Airflow's Params, and the values that people type into them."""
