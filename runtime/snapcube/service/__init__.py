"""The camera service: the loop from source to outputs, and the server in front of it."""
