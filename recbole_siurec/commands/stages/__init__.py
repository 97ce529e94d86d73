"""The trainings that make up one run, and that run's folder."""
