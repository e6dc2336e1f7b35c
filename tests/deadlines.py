"""Deadlines that let a test act at a chosen moment of a wait."""

import time

from corral.basics.clock import Deadline

PATIENCE_SECONDS = 240


def patiently(guard=lambda: None):
    """A deadline that only ends a test that would hang. `guard` runs between any two looks."""
    return Deadline(PATIENCE_SECONDS, guard=guard)


class Hourglass:
    """A real clock that a test can run down, so that a deadline passes at a chosen moment."""

    def __init__(self, runs_out_when):
        self._runs_out_when, self._skipped_seconds = runs_out_when, 0

    def monotonic(self):
        return time.monotonic() + self._skipped_seconds

    def sleep(self, seconds):
        time.sleep(seconds)
        if self._runs_out_when():
            self._skipped_seconds += PATIENCE_SECONDS


class HastyClock:
    """Each wait is as long as it was asked to be, and counts as three seconds."""

    now = 0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        time.sleep(seconds)
        self.now += 3


def until(condition):
    return Deadline(PATIENCE_SECONDS, clock=Hourglass(condition))


def once(condition, action):
    """A guard that does `action` the first time that `condition` holds."""
    done = []

    def guard():
        if not done and condition():
            done.append(action())

    return guard
