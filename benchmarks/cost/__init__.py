"""What guidance costs in time, against stock sampling."""
