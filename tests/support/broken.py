"""Stand-ins for libraries on machines that the tests do not have."""

NO_LIBGOMP = "libgomp.so.1: cannot open shared object file: No such file or directory"
_TORCH = """
from types import SimpleNamespace as Names
__version__, version = "2.11.0", Names(cuda="13.0", hip=None)
CARDS = {cards!r}

class Ones:
    def __init__(self, *_, device):
        if "old" in CARDS[int(device[5:])][0]:
            raise RuntimeError("CUDA error: no kernel image is available\\nCompile with ...")
    def __matmul__(self, other): return self
    def sum(self): return self
    def item(self): return 512

def init():
    {init}

ones = Ones
cuda = Names(
    init=init,
    device_count=lambda: len(CARDS),
    get_device_properties=lambda n: Names(name=CARDS[n][0], total_memory=CARDS[n][1]),
)
"""


def write_package(folder, name, source):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.py").write_text(source)
    return folder


def lightgbm_without_libgomp(folder):
    return write_package(folder, "lightgbm", f"raise OSError({NO_LIBGOMP!r})")


def cuda_torch(folder, cards=(), init="pass"):
    """`cards` has each one's name and bytes. No kernel runs on one whose name has "old"."""
    return write_package(folder, "torch", _TORCH.format(cards=cards, init=init))
