"""Builds the thread libraries, which are plain C and no Python extensions, with their Makefile."""

import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

NATIVE = Path("hpctune/threads/native")


class BuildLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return f"{fullname.replace('.', '/')}.so"

    def build_extension(self, ext: Extension) -> None:
        output = Path(self.get_ext_fullpath(ext.name)).resolve()
        output.parent.mkdir(parents=True, exist_ok=True)
        target = ext.name.rpartition("_")[2]
        try:
            subprocess.run(["make", "-sC", NATIVE, target, f"OUTPUT={output}"], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise CompileError(f"the thread library needs make and a C compiler: {error}") from None


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    # Campaigns need no compiler, so a failure here leaves only the thread policies out.
    ext_modules=[
        Extension(f"hpctune.threads.native.libhpctune_{target}", [], optional=True)
        for target in ("threads", "offstage")
    ],
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": WheelForAnyPython},
)
