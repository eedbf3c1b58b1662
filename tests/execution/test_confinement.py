import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from hpctune.errors import BadInput
from hpctune.execution.confinement import linked_folder, mechanisms
from hpctune.execution.confinement.changes import FileState
from hpctune.execution.confinement.view import Mechanisms, View
from hpctune.spec.campaign import load_campaign
from hpctune.spec.schema import ConfineTable

from execution.confined import state_of, without
from support import mpi_flavour, require, wait_until

BOTH, NAMESPACE, FILTER = Mechanisms(True, True), Mechanisms(True, False), Mechanisms(False, True)
ONCE = "\n[search]\nrepeats = 1\n"
GIGABYTE = 2**30


@pytest.fixture(autouse=True)
def kernel(monkeypatch):
    monkeypatch.setattr(linked_folder, "MOST_COPIES", 0)  # as if these files were large
    require(mechanisms.available()[0] == BOTH, "this kernel lacks namespaces or seccomp filters")


@pytest.fixture(params=[BOTH, NAMESPACE, FILTER], ids=["both", "namespace", "filter"])
def means(request):
    return request.param


@pytest.fixture
def job(tmp_path):
    """A job's folder, with files beside it and elsewhere."""
    folder = tmp_path / "home/a job"
    names = ["input", "run.log", "state.cpt", "sub/deep/data", "../mesh", "../../scratch/old"]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{Path(name).name}\n")
    (folder / "latest").symlink_to("state.cpt")
    (folder / "far").symlink_to(tmp_path / "scratch/old")
    (folder / "results").symlink_to("../../scratch")
    (folder / "twin").hardlink_to(tmp_path / "scratch/old")
    return folder


def view_of(job, means, **table):
    trials = job.parents[1] / "trials"
    return closing(View(ConfineTable(folder=str(job), **table), means, trials))


def run_in(view, script, *arguments, shell="bash"):
    command = view.around([shell, "-c", script, *map(str, arguments)])
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def output_in(view, script, *arguments):
    done = run_in(view, f"set -e; {script}", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def leftovers(view_id):
    return list(Path("/tmp").glob(f"hpctune-trial-{view_id}*"))


CHANGES = """
import os, sys
top = os.environ["TOP"]
def through_descriptor(change):
    return lambda path: change(os.open(path, os.O_RDONLY))
changes = [
    lambda path: open(path, "a").write("more"),
    lambda path: open(path, "r+").write("other"),
    lambda path: os.truncate(path, 1),
    lambda path: os.open(path, os.O_RDONLY | os.O_TRUNC),
    lambda path: os.chmod(path, 0o700),
    lambda path: os.chown(path, os.getuid(), -1),
    lambda path: os.utime(path, (1, 1)),
    lambda path: os.setxattr(path, "user.x", b"y"),
    through_descriptor(lambda file: os.fchmod(file, 0o700)),
    through_descriptor(lambda file: os.utime(file, (1, 1))),
    through_descriptor(lambda file: open(f"/dev/fd/{file}", "w").write("other")),
    lambda path: (os.link(path, "hard", follow_symlinks=True), open("hard", "w").write("other")),
    lambda path: (os.symlink(path, "soft"), open("soft", "w").write("other")),
    lambda path: open(os.path.realpath(path), "w").write("other"),
    lambda path: os.rename(path, path + ".old"),
    lambda path: os.mkdir(path + ".new"),
    lambda path: os.mkfifo(path + ".pipe"),
    lambda path: os.unlink("data", dir_fd=os.open(os.path.dirname(path) or ".", os.O_RDONLY)),
    os.unlink,
]
paths = ["input", "latest", "far", "twin", "results/old", "sub/deep/data", "../mesh"]
paths += [f"{top}/scratch/old", f"{top}/home/a job/run.log", f"{top}/home/a job/sub/deep/data"]
first = int(sys.argv[1])
for path in paths:  # only a file's first change meets the user's own
    for change in changes[first::7]:
        try:
            change(path)
        except OSError:
            pass
        for name in ("hard", "soft"):
            if os.path.lexists(name):
                os.unlink(name)
print(len(paths))
"""


def test_no_change_reaches_the_users_files(job, means, tmp_path, monkeypatch):
    monkeypatch.setenv("TOP", str(tmp_path))
    before = state_of(tmp_path)
    for first in range(7):
        with view_of(job, means) as view:
            command = view.around([sys.executable, "-S", "-c", CHANGES, str(first)])
            assert subprocess.check_output(command) == b"10\n"
            run_in(view, 'rm -rf sub/* results/* ../mesh "$TOP"/scratch "$TOP"/home')
        assert state_of(tmp_path) == before
    assert not list((tmp_path / "trials").iterdir())


def test_an_ordinary_program_sees_its_own_changes(job, means):
    script = """
        echo more >> run.log; mv input '#input.1#'; echo new > input; echo next > latest
        cd sub/deep; echo x >> data; cd ../..; mkdir out; echo y > out/y; rm twin; test ! -e twin
        echo z > "$TMPDIR/z"; echo shared > /dev/shm/$$; rm /dev/shm/$$; echo said > /dev/stdout
        cat run.log '#input.1#' input state.cpt sub/deep/data out/y ../mesh "$TMPDIR/z"
    """
    with view_of(job, means) as view:
        expected = "said run.log more input new next data x y mesh z"
        assert output_in(view, script) == expected.split()
        assert view.located("out/y").read_text() == "y\n"
        view_id = view.task_words[3]
        assert leftovers(view_id)
    assert not leftovers(view_id)


def test_a_script_finds_its_folder(job, means, monkeypatch):
    monkeypatch.setattr(linked_folder, "MOST_COPIES", 50)
    with view_of(job, means) as view:
        assert output_in(view, 'echo a > "$(dirname "$(realpath input)")/out"; cat out') == ["a"]


def test_absolute_paths_can_be_written(job, means, tmp_path, monkeypatch):
    monkeypatch.setenv("JOB", str(job))
    monkeypatch.setenv("SCRATCH", str(tmp_path / "scratch"))
    script = """
        echo a > "$JOB/out"; mkdir "$0/new"; echo b > "$0/new/b"; cat out "$0/new/b"
        mkdir -p "$SCRATCH/outdir"; echo c > "$SCRATCH/outdir/wfc"; echo d >> "$SCRATCH/old"
    """
    before = state_of(tmp_path)
    with view_of(job, means) as view:
        assert output_in(view, script, job) == ["a", "b"]
        assert view.located(str(job / "out")).read_text() == "a\n"
        if means.has_namespace:
            assert output_in(view, 'cat "$SCRATCH"/{outdir/wfc,old}') == ["c", "old", "d"]
    assert state_of(tmp_path) == before


@pytest.mark.parametrize("means", [BOTH, FILTER], ids=["both", "filter"])
def test_large_files_are_not_copied(job, means, tmp_path):
    names = ["traj", "renamed", "replaced", "read", "../../scratch/traj"]
    with (job / "traj").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, GIGABYTE)
        os.pwrite(file.fileno(), b"end\n", GIGABYTE)
    for name in names[1:]:
        (job / name).hardlink_to(job / "traj")
    script = """
        echo more >> traj; mv renamed backup; echo new > replaced; echo more >> results/traj
        tail -c 9 traj; tail -c 4 backup read -q; cat replaced; stat -Lc %s traj
        du -sm --exclude=results . | cut -f1
    """
    before = state_of(tmp_path)
    with view_of(job, means) as view:
        *printed, megabytes = output_in(view, script)
    assert printed == ["end", "more", "end", "end", "new", str(GIGABYTE + 9)]
    assert int(megabytes) < 20
    assert state_of(tmp_path) == before
    for name in names:
        (job / name).unlink()


def test_a_crowded_folder_is_not_linked_whole(job, means, tmp_path):
    for number in range(linked_folder.MOST_LINKS + 100):
        (job / f"frame{number:05}.dat").touch()
    (job / "sub/many").mkdir()
    for number in range(linked_folder.MOST_LINKS + 1):
        (job / f"sub/many/{number}").touch()
    before = state_of(tmp_path)
    with view_of(job, means, hide=("*.cpt",)) as view:
        script = "echo a >> run.log; echo b > sub/many/7; ls *.cpt || cat input run.log; ls | wc -l"
        *printed, count = output_in(view, script)
        assert printed == ["input", "run.log", "a"]
        assert view.located("run.log").read_text() == "run.log\na\n"
        assert (int(count) > linked_folder.MOST_LINKS) == means.has_namespace
        assert len(list((tmp_path / "trials").rglob("*"))) < linked_folder.MOST_LINKS + 300
    assert state_of(tmp_path) == before


def test_a_trusted_program_gets_the_files_that_it_names(job, tmp_path):
    with (job / "traj").open("wb") as file:
        os.pwrite(file.fileno(), b"end\n", GIGABYTE)
    before = state_of(tmp_path)
    table = {"hide": ("*.log",), "copy": ("sub/*/data", "*.absent"), "append": ("traj",)}
    with view_of(job, Mechanisms(), **table) as view:
        script = "echo a >> run.log; echo b >> sub/deep/data; echo c >> traj; tail -qc 6 traj"
        printed = output_in(view, f"{script}; cat run.log sub/deep/data")
        assert printed == ["end", "c", "a", "data", "b"]
    assert state_of(tmp_path) == before


def test_status_and_signals_pass_through(job, means):
    with view_of(job, means) as view:
        assert run_in(view, "exit 7").returncode == 7
        assert run_in(view, "kill -SEGV $$").returncode == -signal.SIGSEGV
        missing = subprocess.run(view.around(["nonesuch"]), capture_output=True, text=True)
        assert (missing.returncode, "cannot run nonesuch" in missing.stderr) == (127, True)


def test_a_campaign_reads_what_its_trials_write(project):
    project.write("cost 100\n", "out.log")
    project.write("the user's\n", "deck")
    project.write("{x}\n", "deck.in")
    project.write("7\n", "input")
    project.write(rf"""
        command = '''echo cost $(($(cat deck prepared input | paste -sd+))) | tee far > out.log
            cp far {project.folder.parent}/far; rm input'''
        shell = true
        [knobs]
        x = [1, 2, 3]
        [metrics]
        cost = {{ regex = 'cost (\d+)', file = "out.log" }}
        far = {{ regex = 'cost (\d+)', file = "{project.folder.parent}/far" }}
        [trial]
        templates = {{ deck = "deck.in" }}
        prepare = "echo 10 > prepared"
        confine = {{}}
        [search]
        repeats = 1
    """)
    before = state_of(project.folder.parent)
    project.explore(None, "--workers", "2")
    metrics = {o["knobs"]["x"]: o["metrics"] for o in project.observations()}
    assert {x: (m["cost"], m["far"]) for x, m in metrics.items()} == {
        x: (17 + x, 17 + x) for x in (1, 2, 3)
    }
    assert state_of(project.folder.parent) == before
    assert not list((project.folder / "app.h5.work/trials").iterdir())


@pytest.mark.parametrize("lacking", ["", "n"])
@pytest.mark.parametrize("flavour", ["mpich", "openmpi"])
def test_ranks_can_read_each_others_memory(project, tmp_path, flavour, lacking):
    launcher, env = mpi_flavour(flavour)
    rank = """
        import ctypes, os
        from mpi4py import MPI
        world, own = MPI.COMM_WORLD, ctypes.create_string_buffer(b"%d" % MPI.COMM_WORLD.rank)
        ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # as MPI does, for Yama
        pid, address = world.allgather((os.getpid(), ctypes.addressof(own)))[1 - world.rank]
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            assert os.pread(memory.fileno(), 1, address) == b"%d" % (1 - world.rank)
        assert len(set(world.allgather(os.readlink("/proc/self/ns/user")))) == 1
        assert world.bcast(bytes(2**23)) == bytes(2**23)
        open("rank.py", "a").write("fails")
    """
    project.write(rank, "rank.py")
    before = state_of(project.folder)
    project.explore(
        f'command = "{{launch}} {{confine}} {sys.executable} rank.py"\nknobs.x = [1]\n'
        f"[trial]\ntasks = 2\nlauncher = {json.dumps(launcher)}\nconfine = {{}}" + ONCE,
        env=env,
        launcher=without(lacking, tmp_path),
    )
    (observation,) = project.observations()
    assert (observation["status"], observation["reason"]) == ("ok", "")
    assert state_of(project.folder, ("app.",)) == before


def test_no_trial_runs_unconfined_unless_it_is_trusted(project, tmp_path):
    lacking = without("nf", tmp_path)
    text = f'command = "touch new {tmp_path}/ran"\nknobs.x = [1]\n{ONCE}[trial.confine]\n'
    refused = project.explore(text, launcher=lacking, status=1)
    assert "cannot be kept from changing files (making a user namespace" in refused.stderr
    assert not (tmp_path / "ran").exists()
    project.explore(text + "trust = true", launcher=lacking)
    assert (tmp_path / "ran").exists()
    assert not (project.folder / "new").exists()


def test_a_kill_leaves_no_scratch_folder(project):
    project.write(
        "command = \"sh -c 'touch began; exec sleep 600'\"\nknobs.x = [1]\ntrial.confine = {}"
    )
    trials = project.folder / "app.h5.work/trials"
    (abandoned := trials / "confined-0-1@elsewhere").mkdir(parents=True)
    os.utime(abandoned, (1, 1))
    campaign = project.start("campaign", "run", "app.toml")
    wait_until(lambda: list(trials.rglob("began")))
    (scratch,) = trials.iterdir()
    campaign.kill()
    wait_until(lambda: not (scratch.exists() or leftovers(scratch.name.split("-")[1])))


def test_the_next_trial_clears_up_after_a_kill_of_everything(job, tmp_path):
    script = f"""
import signal
from hpctune.execution.confinement.view import *
view = View(ConfineTable(folder={str(job)!r}), Mechanisms(True, True), Path("{tmp_path}/trials"))
os.killpg(view._holder.pid, signal.SIGKILL)
view._holder.wait()
print(view.task_words[3])
"""
    view_id = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    assert list((tmp_path / "trials").iterdir())
    with view_of(job, BOTH):
        pass
    assert not list((tmp_path / "trials").iterdir())
    assert not leftovers(view_id)


def test_a_production_run_keeps_its_results(project):
    project.write('command = "{confine} touch made{x}"\nknobs.x = [1]\ntrial.confine = {}')
    project("run", "--learn", "app.toml")
    assert (project.folder / "made1").exists()


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ('command = "{launch} true"\ntrial.confine = {}', "after '{launch}' would not be confined"),
        ('command = "mpirun {confine} a : b"\ntrial.confine = {}', "after ':' would not"),
        ('command = "srun a; srun {confine} b"\nshell = true\ntrial.confine = {}', "after 'srun'"),
        ('command = "{confine} true"', "{confine} needs [trial.confine]"),
        ('command = "true"\ntrial.confine.hide = ["../*"]', "inside the confined folder"),
        ('command = "true"\ntrial = { copy = ["a"], confine = {} }', "use trial.confine.copy"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, keys, complaint):

    (tmp_path / "app.toml").write_text(f"{keys}\nknobs.x = [1]")
    with pytest.raises(BadInput) as error:
        load_campaign(tmp_path / "app.toml")
    assert complaint in str(error.value)


@pytest.mark.parametrize(
    "change",
    [
        "echo x >> run.log",
        "rm sub/deep/data",
        "mkdir empty",
        "chmod 600 input",
        "touch -r input ../stamp; echo INPUT > input; touch -r ../stamp input",
        "echo x > results/new",
        "echo x >> ../mesh",
        "touch ../../noted/other",
        "mkdir ../../outdir",
    ],
)
def test_a_change_by_the_real_run_is_seen(job, tmp_path, change):
    (tmp_path / "noted").mkdir()
    with view_of(job, BOTH) as view:
        output_in(view, 'echo x > ../../noted/log; echo x > run.log; mkdir "$PWD/.." || :')
    (job / "deck").write_text(f"&control\n outdir = '{tmp_path}/outdir', x = 1/2\n/\n")
    before = FileState(job, ["deck", "--mesh=../mesh"], tmp_path / "trials", [job / "kb"])
    subprocess.run("cat input; touch kb ../other", shell=True, cwd=job, capture_output=True)
    assert not before.has_changed()
    subprocess.run(change, shell=True, cwd=job, check=True)
    assert before.has_changed()


def test_a_run_may_have_changed_anything_if_trials_could_not_be_followed(job, tmp_path):
    with view_of(job, NAMESPACE) as view:
        output_in(view, "true")
    assert FileState(job, [], tmp_path / "trials").has_changed()
