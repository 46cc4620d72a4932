"""The only code that touches NVML, the CUDA driver, sysfs and the table of peaks."""
