"""What is made of results: the HTML report, pictures, diagnoses, comparisons and threshold sweeps."""
