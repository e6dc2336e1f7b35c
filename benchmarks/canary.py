"""How often the canary's rules condemn an equal model, and how soon they stop a bad one.

    python -m benchmarks.canary [--trials 100]

Simulated users, of whom a few send most requests, go through the gateway's split. The flow's
rules judge them under the default policy, every 20 requests at first, and then each time that
there are a tenth more. A step is inconclusive after 36,000 requests, which is its hour at ten a
second, and that counts as rolled back. Unless a case says otherwise, a model fails 1% of requests,
1% of its replies are empty, 5% run to their limit, and its latency is log-normal.
"""

import argparse
import random
import statistics
from dataclasses import dataclass
from itertools import accumulate

from corral.registry.routes import Route
from corral.routing.snapshot import fallback_order
from corral.routing.traffic import Traffic
from corral.routing.verdict import assess
from corral.spec.settings.routes import CanaryPolicy

POLICY = CanaryPolicy()
REQUESTS_A_LOOK, REQUESTS_A_STEP = 20, 36_000
USERS = [str(number) for number in range(2000)]
ACTIVITY = list(accumulate(1 / (rank + 10) for rank in range(len(USERS))))
MOST_ROLLED_BACK, MOST_REQUESTS = 0.05, 50


@dataclass(frozen=True)
class Model:
    errors: float = 0.01
    defects: float = 0.01
    seconds: float = 1
    cut_off: float = 0.05

    def serve(self, traffic, user, chance, is_down):
        draw = chance.random()
        has_failed, is_empty = is_down or draw < self.errors, draw > 1 - self.defects
        ending = "cut_off" if chance.random() < self.cut_off else "sound"
        outcome = "error" if has_failed else "defect" if is_empty else ending
        traffic.begin(user)
        traffic.end(user, outcome, self.seconds * chance.lognormvariate(0, 0.5))


def trial(number, canary, stable, has_outages=False, users=2000, has_a_pest=False):
    """Whether it was rolled back, and after how many of its own requests."""
    chance, requests = random.Random(number), 0
    for share in POLICY.steps:
        route = Route(name=str(number), stable="stable").with_canary("canary", share, "step")
        sides = {"canary": (canary, Traffic()), "stable": (stable, Traffic())}
        next_look = 1
        for look in range(1, 1 + REQUESTS_A_STEP // REQUESTS_A_LOOK):
            is_down = has_outages and chance.random() < 0.1
            for user in chance.choices(
                USERS[:users], cum_weights=ACTIVITY[:users], k=REQUESTS_A_LOOK
            ):
                model, traffic = sides[fallback_order(route, user)[0]]
                model.serve(traffic, user, chance, is_down)
            if has_a_pest:
                canary.serve(sides["canary"][1], "pest", chance, is_down=True)
            if look < next_look:
                continue
            next_look = look * 1.1
            verdict = assess(sides["canary"][1], sides["stable"][1], (), POLICY).verdict
            if verdict != "inconclusive":
                break
        requests += sides["canary"][1].begun
        if verdict != "pass":
            return True, requests
    return False, requests


EQUAL = {
    "equal": (Model(), Model(), False),
    "equal, 0.1% errors": (Model(0.001), Model(0.001), False),
    "equal, 10% errors": (Model(0.1), Model(0.1), False),
    "equal, both down a tenth of the time": (Model(), Model(), True),
    "equal, with only 400 users": (Model(), Model(), False, 400),
    "equal, and one user always fails on it": (Model(), Model(), False, 2000, True),
}
FAILING = "fails 20%"
WORSE = {
    FAILING: (Model(0.2), Model(), False),
    "fails 5%": (Model(0.05), Model(), False),
    "fails 2%": (Model(0.02), Model(), False),
    "20% empty": (Model(defects=0.2), Model(), False),
    "never stops": (Model(cut_off=1), Model(), False),
    "fails 20%, with only 400 users": (Model(0.2), Model(), False, 400),
    "three times slower": (Model(seconds=3), Model(), False),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=100)
    trials, is_met = parser.parse_args().trials, True
    print(f"{'canary':38} rolled back  its requests until the verdict, median")
    for name, case in (EQUAL | WORSE).items():
        results = [trial(number, *case) for number in range(trials)]
        rolled_back = statistics.mean(ended for ended, _ in results)
        requests = statistics.median(count for _, count in results)
        print(f"{name:38} {rolled_back:11.1%}  {requests:.0f}")
        is_met &= name not in EQUAL or rolled_back < MOST_ROLLED_BACK
        is_met &= name != FAILING or (rolled_back > 0.5 and requests <= MOST_REQUESTS)
    print(
        f"Equal ones rolled back under {MOST_ROLLED_BACK:.0%}, and one that {FAILING} within "
        f"{MOST_REQUESTS} requests: {'met' if is_met else 'MISSED'}"
    )
    return int(not is_met)


if __name__ == "__main__":
    raise SystemExit(main())
