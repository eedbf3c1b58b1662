"""Builds the C parts, which are no Python extensions, and bundles the examples."""

import runpy
import shutil
import subprocess
import zipfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.command.install_scripts import install_scripts
from setuptools.errors import CompileError

GUARD, SCRIPT = "hpctune.guard.native.hpctune_guard", Path("hpctune/start.py")
# Each part, with its target in the Makefile beside it.
LIBRARIES = {
    "hpctune.threads.native.libhpctune_threads": "threads",
    "hpctune.threads.native.libhpctune_replay": "replay",
    "hpctune.app.native.libhpctune": "application",
    "hpctune.execution.progress.native.libhpctune_lines": "lines",
    "hpctune.launch.catching.native.libhpctune_catch": "catch",
    "hpctune.execution.confinement.native.hpctune_confine": "confine",
    GUARD: "guard",
}
BUNDLE = runpy.run_path(str(Path("hpctune/bundled/files.py").resolve()))
BUNDLED_FILES = BUNDLE["bundled_files"](*BUNDLE["FOLDERS"])


class BuildWithBundle(build_py):
    def get_source_files(self) -> list[str]:
        """Those of the source archive."""
        return [*super().get_source_files(), *map(str, BUNDLED_FILES)]

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        folder = Path(self.build_lib, BUNDLE["PACKAGED"])
        shutil.rmtree(folder, ignore_errors=True)  # that of an earlier build
        for path in BUNDLED_FILES:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / path)


class BuildLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        is_library = fullname.rpartition(".")[2].startswith("lib")  # it may lack its package
        return fullname.replace(".", "/") + ".so" * is_library

    def build_extension(self, ext: Extension) -> None:
        output = Path(self.get_ext_fullpath(ext.name)).resolve()
        output.parent.mkdir(parents=True, exist_ok=True)
        folder, target = Path(*ext.name.split(".")[:-1]), LIBRARIES[ext.name]
        try:
            subprocess.run(["make", "-sC", folder, target, f"OUTPUT={output}"], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise CompileError(f"the C libraries need make and a C compiler: {error}") from None


class InstallCommand(install_scripts):
    """The guard is the command, since PYTHONHOME can stop a script before its first line."""

    def run(self) -> None:
        folder = Path(self.install_dir)
        command, script = folder / "hpctune", folder / "hpctune-python"
        is_editable = self.get_finalized_command("build_py").editable_mode
        source = SCRIPT.read_text()
        if is_editable:
            source = source.replace('ROOT = ""', f"ROOT = {str(Path.cwd())!r}")
        folder.mkdir(parents=True, exist_ok=True)
        script.write_text(f"#!python\n{source}")
        if (
            guard := Path(self.get_finalized_command("build_ext").get_ext_fullpath(GUARD))
        ).exists():
            shutil.copy(guard, command)
            with zipfile.ZipFile(command, "a") as archive:  # so that `python bin/hpctune` works
                archive.writestr(
                    zipfile.ZipInfo("__main__.py"), Path("hpctune/__main__.py").read_text()
                )
        else:
            shutil.copy(script, command)
        self.outfiles = [str(command), str(script)]
        for path in (command, script):
            path.chmod(0o755)
        # The entry point arrives as data: see `egg2dist`.
        (entry_point,) = self.distribution.entry_points["console_scripts"]
        metadata = folder.parent / "platlib" / folder.parent.with_suffix(".dist-info").name
        metadata.mkdir(parents=True, exist_ok=True)
        (metadata / "entry_points.txt").write_text(f"[console_scripts]\n{entry_point}\n")


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]

    def egg2dist(self, egginfo_path: str, distinfo_path: str) -> None:
        """An installer that saw the entry point would write a script over the command."""
        super().egg2dist(egginfo_path, distinfo_path)
        Path(distinfo_path, "entry_points.txt").unlink()


setup(
    # Campaigns need no compiler, so a failure here leaves out only what uses the libraries.
    ext_modules=[Extension(name, [], optional=True) for name in LIBRARIES],
    scripts=[str(SCRIPT)],
    cmdclass={
        "install_scripts": InstallCommand,
        "build_py": BuildWithBundle,
        "build_ext": BuildLibrary,
        "bdist_wheel": WheelForAnyPython,
    },
)
