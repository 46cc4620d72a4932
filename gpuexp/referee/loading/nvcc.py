"""Builds a CUDA C++ file into a shared library, or finds that built. It imports no torch."""

import linecache
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.referee.loading.builds import build_folder, locked
from gpuexp.referee.loading.source import Source
from gpuexp.support.cuda_tools import find_tool, run_tool
from gpuexp.support.files import write_atomically
from gpuexp.support.words import did_you_mean, gist

# -Bsymbolic: a function of the file's must not be replaced by a loaded library's of that name.
_FLAGS = ("-shared", "-O3", "-lineinfo", "-Xptxas=-v", "-Xcompiler=-fPIC", "-Xlinker=-Bsymbolic")
_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH")
_LIMIT_S = 600
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ERROR = re.compile(r"(?m)^(.+?)[(:](\d+)(?:\)|:\d+): (?:\w+ )?error[^:]*: (.*)")
_RESOURCES = {
    "registers": r"Used (\d+) registers",
    "spill_bytes": r"(\d+) bytes spill stores",
    "static_shared_bytes": r"(\d+) bytes smem",
}


@dataclass(frozen=True)
class CudaFile:
    source: Source
    function: str
    # workload.args, as C++ spells their values.
    macros: tuple[tuple[str, str], ...]

    def declarations(self) -> list[str]:
        """Those of the function's parameters."""
        code, label = _COMMENT.sub(" ", self.source.text()), self.source.label
        found = re.search(rf"\b{self.function}\s*\(([^{{}};]*)\)[\w\s]*{{", code)
        if not found or re.search(r"__(global|device)__[^;{}]*$", code[: found.start()]):
            raise UserCodeError(
                f'{label} has no host function {self.function}. Define extern "C" void '
                f"{self.function}(inputs, outputs, sizes), or name another as {label}:NAME.",
                kind="signature",
            )
        return [" ".join(part.split()) for part in found[1].split(",")]

    def files(self) -> list[Source]:
        """The file and the headers that it includes, as far as they lie beside it or in CPATH."""
        found = [self.source]
        folders = [*filter(None, os.environ.get("CPATH", "").split(os.pathsep))]
        for file in found:  # which grows
            for name in re.findall(r'(?m)^\s*#\s*include\s*["<](.+?)[">]', file.text()):
                places: list[str | Path] = [file.path.parent, self.source.path.parent, *folders]
                path = next(filter(Path.is_file, (Path(p, name).resolve() for p in places)), None)
                if path and all(path != other.path for other in found):
                    found.append(Source.read(str(Path(file.label).parent / name), path))
        return found

    def build(self, capability: int) -> tuple[Path, list[dict[str, Any]]]:
        """The library for a card of this compute capability, such as 90, and its kernels' rows."""
        nvcc, files = find_tool("nvcc", "The CUDA compiler"), self.files()
        # From Hopper on, the suffix allows a card's own instructions, such as wgmma.
        target = f"{capability}{'a' if capability >= 90 else ''}"
        flags = [*_FLAGS, f"-gencode=arch=compute_{target},code=sm_{target}"]
        text, setup = self._translation_unit(files), [os.environ.get(name) for name in _VARIABLES]
        folder = build_folder(text, [f.digest for f in files], flags, setup, run_tool([nvcc, "-V"]))
        unit, library, log = folder / "unit.cu", folder / "kernel.so", folder / "nvcc.log"
        with locked(folder):
            if not (log.exists() and library.exists()):
                unit.write_text(text, encoding="utf-8", errors="surrogateescape")
                # Not by -I, which nvcc splits at a comma in the folder's name.
                includes = os.pathsep.join(filter(None, [str(files[0].path.parent), setup[-1]]))
                command = [nvcc, *flags, "-o", str(library), str(unit)]
                exit_code, output = run_tool(command, _LIMIT_S, {"CPATH": includes})
                if exit_code != 0:
                    raise self._compile_error(output)
                write_atomically(log, output)
        return library, kernels_in(log.read_text(encoding="utf-8"))

    def _translation_unit(self, files: list[Source]) -> str:
        """Each macro must take effect, or a sweep would measure one kernel under several names."""
        self.declarations()
        text, label, defines = self.source.text(), self.source.label, ""
        headers = "\n".join(file.text() for file in files[1:])
        words = sorted(set(re.findall(r"\w+", _COMMENT.sub(" ", f"{text}\n{headers}"))))
        for name, value in self.macros:
            key, define = f"workload.args.{name}", rf"#[ \t]*define[ \t]+{name}\b"
            if name not in words:
                raise UserCodeError(f"{key}: {label} has no {name}.{did_you_mean(name, words)}")
            if re.search(define, headers) and not re.search(rf"(ifndef|defined)\W+{name}", headers):
                raise UserCodeError(f"{key}: a header defines it. Put #ifndef {name} around that.")
            # The file's own #define or constant would win over -D, so its value is replaced.
            new = r"\1 " + value.replace("\\", r"\\")
            text = re.sub(rf"({define}).*?(?=/[/*]|\n)", new, text)
            text, count = re.subn(rf"(\bconst(?:expr)? [\w :=,]*?\b{name} *=)[^;,\n]+", new, text)
            defines += "" if count else f"#define {name} {value}\n"
        exports = Path(__file__).with_name("exports.cuh").read_text(encoding="utf-8")
        own = f'{defines}#line 1 "{self.source.path}"\n{text}\n'
        return f"#include <typeinfo>\n{own}{exports.replace('FUNCTION', self.function)}"

    def _compile_error(self, output: str) -> Exception:
        label, own = self.source.label, str(self.source.path)
        if fatal := re.search(r"nvcc fatal *: (.*)|#error -- (unsupported .*)", output):
            return UnsupportedError(f"nvcc cannot build {label} here: {fatal[1] or fatal[2]}")
        errors = _ERROR.findall(output)[:3]
        text = "\n".join(
            f"{label if file == own else file}, line {number}: error: {message}: "
            + linecache.getline(file, int(number)).strip()
            for file, number, message in errors
        )
        text = text or f"{label} does not compile: {gist(re.sub('ptxas info.*', '', output))}"
        line = next((int(number) for file, number, _ in errors if file == own), None)
        return UserCodeError(text, kind="compile", line=line)


def kernels_in(log: str) -> list[dict[str, Any]]:
    """What each kernel uses, from the output of ptxas -v."""
    rows = []
    for symbol, part in re.findall(r"(?s)entry function '(.+?)'(.*?)(?=entry function|\Z)", log):
        name = subprocess.check_output(["c++filt", "--no-params", symbol], text=True).strip()
        used = {k: max(map(int, re.findall(one, part)), default=0) for k, one in _RESOURCES.items()}
        rows.append({"kernel": name, **used, "symbol": symbol})
    return rows
