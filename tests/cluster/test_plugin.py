"""The SPANK plugin, for an ordinary user with no home and a read-only knowledge base."""

import shutil

import pytest

from cluster.user import CAMPAIGN
from support import is_alive

SHOW = "echo $(hostname) ${OMP_NUM_THREADS:-none} ${HPCTUNE_KNOB_block:-none}"
TUNED = ["n1 2 8", "n1 2 8", "n2 2 8", "n2 2 8"]
UNTUNED = ["n1 none none", "n1 none none", "n2 none none", "n2 none none"]
ALL = ("--hpctune=app.h5", "--hpctune-all-knobs")
WIDE = ("--nodes=2", "--ntasks=4")


@pytest.fixture
def user(user):
    user.learn()
    user.enable_plugin()
    return user


def everywhere(user, way, *options):
    """What each task of a step over both nodes has, and the job's messages."""
    if way == "sbatch":
        directives = "".join(f"#SBATCH {option}\n" for option in options)
        out, err = user.job(f"#!/bin/sh\n{directives}cd /\nsrun /bin/sh -c '{SHOW}'", *WIDE)
    else:
        step = ["srun"] * (way == "salloc")
        done = user.shell(way, *WIDE, *options, *step, "/bin/sh", "-c", SHOW)
        out, err = done.stdout.splitlines(), done.stderr.splitlines()
    return sorted(out), [line for line in err if "hpctune" in line]


def stand_in(user, body):
    helper = user.site / "stand-in"
    helper.write_text(f"#!/bin/bash\n{body}\n")
    helper.chmod(0o755)
    return helper


@pytest.mark.parametrize("way", ["srun", "sbatch", "salloc"])
def test_the_option_tunes_every_task_and_nothing_changes_without_it(user, way):
    tasks, (message,) = everywhere(user, way, *ALL)
    assert (tasks, "applied threads=2 block=8" in message) == (TUNED, True)
    assert everywhere(user, way) == (UNTUNED, [])
    assert everywhere(user, way, ALL[0], "--no-hpctune", ALL[1]) == (UNTUNED, [])


def test_tasks_get_what_env_prints_and_no_more(user):
    def variables(*command):
        items = user.shell(*command, "env", "-0").stdout.split("\0")
        return {item for item in items if not item.startswith(("SLURM", "HPCTUNE_SETTLED"))}

    tuning = ["--hpctune=app.h5", "--hpctune-policy=online", "--hpctune-resize"]
    same = ["--kb=app.h5", "--policy=online", "--resize"]
    tuned = variables("srun", "-wn1", *tuning)
    assert tuned == variables("srun", "-wn1", "hpctune", "run", *same)
    assert {"OMP_NUM_THREADS=3", "GREETING=it's $(touch x) `a b`"} < tuned
    assert "SLURM_HPCTUNE" not in user.shell("srun", "env").stdout


@pytest.mark.parametrize("way", ["srun", "sbatch"])
def test_export_none(user, way):
    assert everywhere(user, way, "--export=NONE", *ALL)[0] == TUNED


def test_the_input_and_the_default_knowledge(user):
    user.kb.unlink()
    user.learn(CAMPAIGN.replace("- 3", "- {n}").replace("n = 1", "n = 1\n[[inputs]]\nn = 3"))
    for n in (1, 3):
        asking = ["--hpctune", f"--hpctune-input=other=a,b,n={n}"]
        done = user.shell("srun", *asking, "sh", "-c", SHOW, env={"HPCTUNE_KB": "app.h5"})
        assert done.stdout.split()[1:] == [str(n), "4"]


def test_one_helper_serves_many_tasks_and_all_later_steps(user):
    counting = f'echo $UID >> "{user.folder}/helpers"; exec {user.site}/bin/hpctune "$@"'
    user.enable_plugin(helper=stand_in(user, counting))
    many = ["--nodes=2", "--ntasks=256", "--overcommit"]
    tasks = user.shell("srun", *many, *ALL, "printenv", "OMP_NUM_THREADS").stdout.split()
    assert (tasks, user.lines("helpers")) == (["2"] * 256, ["65534"])

    script = f"""
        #!/bin/sh
        export OMP_NUM_THREADS=7
        mv app.h5 gone.h5
        srun sh -c '{SHOW}' | sort
    """
    out, err = user.job(script, *WIDE, *ALL)
    assert (out, user.lines("helpers")) == (TUNED, ["65534"] * 2)
    assert "replaced OMP_NUM_THREADS=7 with 2" in err[-1]


@pytest.mark.parametrize("way", ["sbatch", "salloc"])
def test_later_commands_keep_the_choice_although_the_knowledge_changes(user, way):
    user.write(CAMPAIGN.replace('minimize = "cost"', 'maximize = "cost"'), "worst.toml")
    user("campaign", "run", "worst.toml")
    user.write("{threads} {block}\n", "deck.in")
    script = f"""
        #!/bin/sh
        srun true
        mv -f worst.h5 app.h5
        hpctune render deck.in
        srun -wn2 -N1 -n1 hpctune run --kb app.h5 -- echo {{threads}} {{block}}
        srun -N1 -n1 --hpctune=app.h5 sh -c '{SHOW}'
    """
    if way == "sbatch":
        out = user.job(script, "--nodes=2", *ALL)[0]
    else:
        command = ["salloc", "--nodes=2", *ALL, "sh", user.write(script, "job.sh")]
        out = user.shell(*command).stdout.splitlines()
    assert [line[-3:] for line in out] == ["2 8"] * 3


def test_nested_steps_pile_nothing_up_and_inner_jobs_inherit_nothing(user):
    show = 'echo "$LD_PRELOAD,$OMP_NUM_THREADS,$HPCTUNE_KNOB_block,$GREETING"'
    user.write(f"#!/bin/sh\n{show}\nsrun env | grep -c HPCTUNE; true", "inner.sh")
    script = f"""
        #!/bin/sh
        srun --overlap srun --overlap --hpctune-policy=static printenv LD_PRELOAD
        srun --no-hpctune sh -c '{show}'
        export LD_PRELOAD=libdl.so.2:$LD_PRELOAD GREETING=mine
        sbatch --quiet --wait --nodelist=n2 --output=inner.out inner.sh
    """
    own = {"LD_PRELOAD": "libm.so.6", "OMP_NUM_THREADS": "9"}
    (nested, opted_out), _ = user.job(script, "-wn1", *ALL, "--hpctune-policy=auto", env=own)
    assert [name.rpartition("/")[2] for name in nested.split(":")] == [
        "libm.so.6",
        "libhpctune_threads.so",
    ]
    assert opted_out == "libm.so.6,9,,"
    assert user.lines("inner.out") == ["libdl.so.2:libm.so.6,9,,mine", "0"]


def test_a_knob_that_is_passed_on_too_late_is_pointed_out(user):
    out, err = user.job("#!/bin/sh\nhpctune run -- echo {block}", "--hpctune=app.h5")
    assert (out, "held block at the baseline" in err[1]) == (["4"], True)


def test_the_size_that_counts_is_the_jobs(user):
    user.kb.unlink()
    user.learn("""
        command = "{launch}"
        knobs = { t = [1, 2, 4] }
        search = { repeats = 1 }
        trial = { tasks = "t", launcher = "true" }
    """)
    step = ["srun", "-N1", "-n1", "printenv", "HPCTUNE_KNOB_t"]
    assert user.shell("salloc", *WIDE, *ALL, *step, env={"SLURM_EXACT": "1"}).stdout == "4\n"
    _, err = user.job("#!/bin/sh\ntrue", "--nodes=2", "--exclusive", *ALL)
    assert "names no --ntasks" in err[0]


def test_trials_are_not_tuned(user):
    user.enable_plugin("policy=auto")
    command = "srun sh -c 'echo {x} $HPCTUNE_POLICY $OMP_NUM_THREADS >> calls.log'"
    user.write(
        f'command = "{command}"\nknobs = {{ x = [1] }}\nsearch = {{ repeats = 1 }}', "b.toml"
    )
    user.job("#!/bin/sh\nhpctune campaign run b.toml", *ALL)
    assert user.lines() == ["1"]


def test_a_sites_defaults_and_opting_out(user):
    shutil.copy(user.kb, user.site / "site.h5")
    user.enable_plugin(f"kb={user.site}/site.h5", "policy=analytic")
    show = ["sh", "-c", "echo $OMP_NUM_THREADS $HPCTUNE_POLICY"]
    assert user.shell("srun", *show).stdout == "3 analytic\n"
    assert user.shell("srun", "--hpctune-policy=off", *show).stdout == "3\n"
    assert everywhere(user, "sbatch", "--no-hpctune") == (UNTUNED, [])


@pytest.mark.parametrize("way", ["srun", "sbatch"])
def test_what_only_root_may_read_is_not_read(user, way):
    user.kb.chmod(0o600)
    tasks, (warning,) = everywhere(user, way, *ALL)
    assert (tasks, "no permission to read" in warning) == (UNTUNED, True)


@pytest.mark.parametrize("way", ["srun", "sbatch"])
@pytest.mark.parametrize(
    "option", ["--hpctune=$(touch x)", "--hpctune-policy=`touch x`%n", "--hpctune-input=;touch x"]
)
def test_options_are_only_text(user, way, option):
    tasks, (warning,) = everywhere(user, way, f"'{option}'" if way == "sbatch" else option)
    assert (tasks, option.partition("=")[2] in warning) == (UNTUNED, True)
    assert not (user.folder / "x").exists()


@pytest.mark.parametrize("way", ["srun", "sbatch"])
@pytest.mark.parametrize(
    ("body", "trouble"),
    [
        ("trap '' TERM; sleep 300 & echo $$ $! > pids; wait", "did not answer in time"),
        (r"printf 'hpctune answer 1\0OMP_NUM_THREADS=2\0'; echo oops >&2; kill -9 $$", "failed"),
        ("yes", "too long"),
        ("cat /dev/zero", "cannot read"),
        (None, "is missing"),
    ],
)
def test_a_helper_in_trouble_leaves_the_job_untuned_after_one_warning(user, way, body, trouble):
    user.enable_plugin("timeout=2", helper=stand_in(user, body) if body else "/no/such/hpctune")
    tasks, (warning,) = everywhere(user, way, *ALL)
    assert (tasks, trouble in warning, "running untuned" in warning) == (UNTUNED, True, True)
    assert not any(is_alive(pid) for line in user.lines("pids") for pid in line.split())


@pytest.fixture
def n2_has_another_cpu(user):
    user.write("model name : Another CPU\n", "cpuinfo")
    slurmd = (user.cluster.folder / "slurmd-n2.pid").read_text().strip()
    on_n2 = ["nsenter", "--mount", f"--target={slurmd}"]
    user.cluster(*on_n2, "mount", "--bind", user.folder / "cpuinfo", "/proc/cpuinfo")
    yield
    user.cluster(*on_n2, "umount", "--lazy", "/proc/cpuinfo")


@pytest.mark.usefixtures("n2_has_another_cpu")
def test_the_type_that_counts_is_that_of_the_compute_nodes(user):
    assert user.shell("srun", "-wn1", *ALL, "sh", "-c", SHOW).stdout == "n1 2 8\n"
    done = user.shell("srun", "-wn2", *ALL, "sh", "-c", SHOW)
    assert (done.stdout, "Another CPU" in done.stderr) == ("n2 none none\n", True)
    tasks, (warning,) = everywhere(user, "sbatch", *ALL)
    assert (tasks, "several types" in warning) == (UNTUNED, True)
    assert "Another CPU" in user.shell("salloc", "-wn2", "hpctune", "env", "--kb=app.h5").stderr


def test_doctor(user):
    def findings(*launcher, status=0):
        done = user.shell(*launcher, "hpctune", "doctor", "--kb", "app.h5", status=status)
        return dict(line.split(None, 1) for line in done.stdout.splitlines())

    found = findings()
    assert found["slurm"].startswith("ok: ")
    assert found["plugin"].startswith("ok: ")
    assert found["openmp"].startswith("ok: ")

    user.enable_plugin("policy=atuo")
    assert "policy=atuo" in findings(status=1)["plugin"]

    built = (user.site / "hpctune.so").read_bytes()
    marker = b"hpctune plugin for Slurm 0x"
    at = built.index(marker) + len(marker)
    (user.site / "hpctune-old.so").write_bytes(built[:at] + b"140b" + built[at + 4 :])
    stack = user.cluster.folder / "plugstack.conf"
    stack.write_text(stack.read_text().replace("hpctune.so", "hpctune-old.so"))
    assert "built for Slurm 20.11" in findings(status=1)["plugin"]
