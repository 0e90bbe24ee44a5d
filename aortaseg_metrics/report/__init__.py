"""What is made of results: the HTML report, its tables and pictures, and the diagnosis."""
