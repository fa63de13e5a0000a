"""Simulated drivers, and the simulated machines that they make up."""
