"""Reading and writing files. Every write is atomic and never overwrites unasked."""
