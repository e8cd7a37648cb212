"""Mixed workflows on a fleet that is being broken, checked against the same workflows on a sound one."""
