"""Where a fit runs, and how it outlives its process."""
