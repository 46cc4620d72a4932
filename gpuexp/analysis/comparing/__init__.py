"""Sets points beside others, of another sweep or of the same one."""
