"""The stored format. `name=` keeps a stored name where the code has another, and a test pins them all."""
