"""The interfaces that every back end implements, and the code that they share."""
