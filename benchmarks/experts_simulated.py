"""Every thread policy on simulated nodes of 12 to 128 cores, against an oracle."""

from simulated_nodes import grouped, nodes_from_arguments

from hpctune.threads.replay import GUIDED

import openmp
from harness import report
from openmp import gain
from simulator.node import ORACLE, PASSIVE

POLICIES = (*openmp.POLICIES, ORACLE)


def main() -> None:
    nodes = nodes_from_arguments(__doc__)
    results = nodes.outcomes(
        lambda cores: {p: {"policy": p, "models": nodes.models_for(cores)} for p in POLICIES}
    )
    groups = grouped(
        results,
        lambda key: f"{key.cores} cores",
        lambda key: f"{key.workload} workloads" + ", processors go" * key.is_failing,
        lambda key: key.kind,
        lambda key: "all",
    )
    for title, whose in (("program", 0), ("neighbours", 1)):
        print(f"\nSimulated speed-up of the {title} over the default, in {len(results)} scenarios")
        print(f"{'':<32}" + "".join(f"{policy:>13}" for policy in POLICIES[1:]))
        for group, rows in groups.items():
            print(f"{group:<32}" + "".join(f"{gain(rows, p, whose):>13.2f}" for p in POLICIES[1:]))

    rows = groups["all"]
    print("\nOf the oracle's speed-up" + " " * 8, end="")
    print("".join(f"{gain(rows, p) / gain(rows, ORACLE):>13.1%}" for p in POLICIES[1:]))
    for rival in ("offline", "cdmapp", PASSIVE):
        lead = gain(rows, "mixture") / gain(rows, rival)
        wins = sum(row["mixture"][0] > row[rival][0] for row in rows) / len(rows)
        report(f"mixture over {rival}", f"{lead:.3f}, ahead in {wins:.0%}", "over 1", lead > 1)
    for name, policy in (("without", "auto"), ("with", GUIDED)):
        share = gain(rows, policy) / gain(rows, ORACLE)
        worst = min(gain([row], policy) / gain([row], ORACLE) for row in rows)
        figure = f"{share:.1%}, at worst {worst:.0%}"
        report(f"auto {name} experts, of the oracle", figure, "95%", share >= 0.95)
    effects = [gain([row], GUIDED, 1) for row in rows]
    figure = f"{gain(rows, GUIDED, 1):.2f}, at worst {min(effects):.2f}"
    report("its neighbours, against the default", figure, "1", min(effects) >= 1)


if __name__ == "__main__":
    main()
