"""A simulated day of 200 models on 8 GPUs, through the real `decide`.

Conversations of about five turns begin at random, twice as often at noon as at midnight, each with
a model drawn by Zipf's law. A start takes 30 s, a stop 2 s and a reply about 5 s. A request that
is held for `wake_timeout_seconds` is lost.

The oracle knows the future, and answers each request at the very moment that Corral did. So it
makes the same starts, and frees a GPU as soon as the last reply before a sleep has ended.
"""

import heapq
import math
import random
from collections import deque
from dataclasses import dataclass, field

from corral.controller.decide import Demand, ServerView, decide
from corral.spec.placement import Need, Room, Slot
from corral.spec.settings.scaling import ScalingPolicy

MODELS, GPUS, DAY_SECONDS = 200, 8, 86_400
START_SECONDS, STOP_SECONDS = 30, 2
CONVERSATIONS = 4000
ZIPF = 1.1
_NEED, _SLOT = Need(), (Slot(),)


@dataclass
class Model:
    name: str
    state: str = "asleep"
    since: float = 0
    has_gpu: bool = False
    held: deque = field(default_factory=deque)
    replies: list = field(default_factory=list)
    """When each that is in flight ends."""
    used_at: float = 0
    needed_until: float = 0


def conversations(seed):
    """(second, model, turns left), in order."""
    draw, weights = random.Random(seed), [rank**-ZIPF for rank in range(1, MODELS + 1)]
    hours = [3 - math.cos(2 * math.pi * hour / 24) for hour in range(24)]
    starts = draw.choices(range(24), hours, k=CONVERSATIONS)
    models = draw.choices(range(MODELS), weights, k=CONVERSATIONS)
    return sorted(
        (3600 * (hour + draw.random()), model, draw.randint(1, 9))
        for hour, model in zip(starts, models, strict=True)
    )


def simulate(policy, seed=0):
    models, coming = [Model(str(n)) for n in range(MODELS)], conversations(seed)
    draw, active, waits = random.Random(seed), {}, []
    lost = held_seconds = wasted_seconds = starts = now = 0
    while coming or active:
        now += 1
        while coming and coming[0][0] <= now:
            _, number, turns = heapq.heappop(coming)
            active[str(number)] = models[number]
            models[number].held.append((now, turns))
        for model in list(active.values()):
            if model.state == "starting" and now - model.since >= START_SECONDS:
                model.state, model.since, model.needed_until = "ready", now, now
            while model.held and now - model.held[0][0] > policy.wake_timeout_seconds:
                lost += bool(model.held.popleft())
            while model.held and model.state == "ready":
                asked_at, turns = model.held.popleft()
                waits.append(now - asked_at)
                model.replies.append(ends_at := now + draw.uniform(2, 8))
                model.used_at, model.needed_until = now, max(model.needed_until, ends_at)
                if turns > 1:
                    thought = draw.expovariate(1 / 15)
                    heapq.heappush(coming, (ends_at + thought, int(model.name), turns - 1))
            model.replies = [ends_at for ends_at in model.replies if ends_at > now]
            is_stopping = model.has_gpu and model.state in ("asleep", "wanted")
            if is_stopping and now >= max(model.since, model.needed_until) + STOP_SECONDS:
                model.has_gpu = False
                wasted_seconds += now - STOP_SECONDS - model.needed_until
            if model.state == "asleep" and not (model.has_gpu or model.held):
                del active[model.name]
        held_seconds += (taken := sum(model.has_gpu for model in active.values()))
        room = Room(limits={"budget": GPUS}, used_gpus={"budget": taken})
        demand = {
            name: Demand(len(it.held) + len(it.replies), used_at=it.used_at)
            for name, it in active.items()
        }
        for change in decide([_view(it, policy) for it in active.values()], demand, room, now):
            model = active[change.server_id]
            state = {"queue": "wanted", "start": "starting", "sleep": "asleep"}[change.action]
            model.state, model.since = state, now
            model.has_gpu |= state == "starting"
            starts += state == "starting"
        assert sum(model.has_gpu for model in active.values()) <= GPUS
    waits.sort()
    return {
        "requests": len(waits) + lost,
        "lost": lost,
        "starts": starts,
        "waited": sum(wait > 0 for wait in waits) / len(waits),
        "longest wait": waits[-1],
        "GPU-hours": held_seconds / 3600,
        "x oracle": held_seconds / (held_seconds - wasted_seconds),
    }


def _view(model, policy):
    replicas, slots = int(model.state in ("starting", "ready")), _SLOT * model.has_gpu
    fields = model.name, model.state, model.since, replicas, slots, _NEED, ["budget"], policy
    return ServerView(*fields, start_seconds=START_SECONDS)


def measure():
    """Whether the default policy meets the targets. Shorter idle times are shown beside it."""
    results = {}
    for seconds in (ScalingPolicy().idle_seconds, 120, 30):
        results[seconds] = found = simulate(ScalingPolicy(idle_seconds=seconds))
        print(f"idle_seconds {seconds:g}:", ", ".join(f"{k} {v:.5g}" for k, v in found.items()))
    default = next(iter(results.values()))
    return not default["lost"] and default["x oracle"] <= 1.3
