import sys

from gpuexp.cli.main import main

sys.exit(main())
