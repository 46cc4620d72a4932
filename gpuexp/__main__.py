import os
import sys

# `python -m` puts the current folder first, where a yaml.py would stand in for PyYAML. Points add
# that folder themselves, for the user's code.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():
    del sys.path[0]

from gpuexp.cli.main import main

sys.exit(main())
