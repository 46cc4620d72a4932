"""The command line, told of GPUs that are the CPU under the names in the variable MODELS."""

import os
import sys

from gpuexp.cli.main import main
from gpuexp.hardware.gpu import Gpu
from gpuexp.measuring import gpu_lock
from gpuexp.runner.workers import server_process

names = os.environ["MODELS"].split()
server_process.ServerProcess.gpus = [Gpu("cpu", f"GPU-{i}", n) for i, n in enumerate(names)]
gpu_lock.MAX_HOLD_S = float(os.environ.get("MAX_HOLD_S", gpu_lock.MAX_HOLD_S))
sys.exit(main())
