"""`--map`: tables in and out, and one request for each row."""
