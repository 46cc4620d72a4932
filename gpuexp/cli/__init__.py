"""One file per command. They parse and print, nothing else."""
