"""The mixture against each of its experts, and without each of its parts, on simulated nodes."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any

from msgspec.structs import replace
from simulated_nodes import Key, Nodes, Outcome, grouped, nodes_from_arguments

from harness import report
from scenarios import SECONDS
from simulator.node import ORACLE

UNTRAINED = "mixture, node type not trained"
MATCH = 0.97


def variants(nodes: Nodes, cores: int) -> dict[str, dict[str, Any]]:
    models = nodes.models_for(cores)
    mixture: dict[str, Any] = {"policy": "mixture", "models": models}
    parts: dict[str, dict[str, Any]] = {
        ORACLE: {"policy": ORACLE},
        "mixture, spinning and no timing": mixture
        | {"adapts_waiting": False, "times_calls": False},
        "mixture, no timing": mixture | {"times_calls": False},
        "mixture": mixture,
        "mixture, only this node type": mixture | {"models": models[:1]},
        # The first models count as the node's own: the next width's.
        UNTRAINED: mixture | {"models": sorted(models[1:], key=lambda m: abs(m.width - cores))},
    }
    return parts | {
        f"{name}@{width}": mixture | {"models": [replace(each, mixture={name: expert})]}
        for width, each in nodes.trained.items()
        for name, expert in each.mixture.items()
    }


def ratio(rows: Sequence[Outcome], variant: str, other: str) -> float:
    return geometric_mean(row[variant][0] / row[other][0] for row in rows)


def over_best_expert(rows: Sequence[Outcome], variant: str = "mixture") -> float:
    """Over the one that does best in these scenarios together. Its name is KIND@CORES."""
    return min(ratio(rows, variant, name) for name in rows[0] if "@" in name)


def print_shares(title: str, results: Mapping[Key, Outcome]) -> dict[str, list[Outcome]]:
    """Returns the scenarios of each environment."""
    groups = grouped(results, lambda key: f"{key.cores} {key.workload}")
    columns = groups | {"all": list(results.values())}
    print(f"\n{title}: simulated share of the oracle's work, in {len(results)} scenarios")
    print(f"{'cores and workloads':<32}" + "".join(f"{name:>10}" for name in columns))
    for name in list(columns["all"][0])[1:]:
        print(f"{name:<32}" + "".join(f"{ratio(r, name, ORACLE):>10.1%}" for r in columns.values()))
    cells = "".join(f"{over_best_expert(rows):>10.3f}" for rows in columns.values())
    print(f"{'mixture over the best expert':<32}{cells}")
    return groups


def main() -> None:
    nodes = nodes_from_arguments(__doc__)
    steady = nodes.outcomes(partial(variants, nodes), SECONDS, failing=[False])
    changing = nodes.outcomes(partial(variants, nodes))
    leads = [over_best_expert(rows) for rows in print_shares("Steady load", steady).values()]
    print_shares("Changing load", changing)

    print()
    figure = f"{geometric_mean(leads):.3f}, at worst {min(leads):.3f}"
    report("steady: over each environment's best expert", figure, str(MATCH), min(leads) >= MATCH)
    each = geometric_mean(over_best_expert([row]) for row in steady.values())
    report("steady: over each scenario's best expert", f"{each:.3f}", str(MATCH), each >= MATCH)
    by_node = grouped(changing, lambda key: str(key.cores)).values()
    leads = [over_best_expert(rows) for rows in by_node]
    figure = ", ".join(f"{lead:.3f}" for lead in leads)
    report("changing load: over each node's best expert", figure, "over 1", min(leads) > 1)
    for title, variant in (("all node types", "mixture"), ("untrained node types", UNTRAINED)):
        lead = over_best_expert(list(changing.values()), variant)
        report(f"{title}: over the best expert", f"{lead:.3f}", "over 1", lead > 1)


if __name__ == "__main__":
    main()
