"""The environments in which the program finds the stand-in for CUDA."""

from program import PROGRAM

FOLDER = PROGRAM.parent / "stand-in"
# Enough for --device cuda.
MODULE = {
    "GLMFEED_CUDA_MODULE": str(PROGRAM.parent / "libglmfeed_stand_in.so"),
    "LD_LIBRARY_PATH": str(FOLDER),
}
# A machine with a driver and two cards.
MACHINE = MODULE | {
    "LD_LIBRARY_PATH": f"{FOLDER}:{FOLDER / 'driver'}",
    "CUDA_VISIBLE_DEVICES": "0,1",
}
# With a CPU so slow that --device auto takes a card for a small fit.
SLOW_CPU = {"GLMFEED_DEVICE_COSTS": "cpu_read_rate=1,cpu_sparse_time=1"}


def set_variables(patch, variables):
    for name, value in variables.items():
        patch.setenv(name, value)
