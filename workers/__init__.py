"""The job loop, and one module for each kind of job."""
