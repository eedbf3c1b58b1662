"""A scaling study on eight nodes. Its jobs are timed, so it runs beside no other test."""

import json

# 12, 6.5, 11 and 130 s on 1, 2, 4 and 8 nodes: efficiencies of 100%, 93%, 27% and 1%.
LAW = """
#!/bin/sh
sleep $(awk -v n=$SLURM_NNODES 'BEGIN { print 12 / n + n * n * n * n / 32 }')
echo $SLURM_NTASKS tasks
"""


def test_scale_finds_the_size_cheaply_and_its_advice_works(user_on):
    user = user_on(nodes=8)
    user.write(LAW, "law", executable=True)
    words = ["--max-nodes=8", "--wait", "--json", "--kb=app.h5", "--", "srun", "-n2", "./law"]
    advice = json.loads(user("scale", *words).stdout)
    assert advice["nodes"] == 2, advice["scaling"]
    trials = {o["knobs"]["nodes"]: o["metrics"]["time"] for o in user.observations()}
    assert list(trials) == [1, 2, 4]

    listed = user.cluster("env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "-tall", "-o%D %S %e")
    jobs = [map(int, line.split()) for line in listed.splitlines()]
    held = sum(nodes * (end - start) for nodes, start, end in jobs)
    needed = sum(nodes * seconds for nodes, seconds in trials.items())
    print(f"the jobs held {held} node-seconds, for trials of {needed:.1f}: {trials}")
    assert 0.9 * needed < held <= 1.3 * needed

    output, _ = user.job("#!/bin/sh\nsrun ./law", *advice["sbatch"])
    assert output == ["4 tasks"] * 4
