"""The part of the rig that writes to the registry alone, so that nothing has to run."""

from contextlib import suppress

from corral.basics.errors import PermanentError
from corral.engines.engine import Endpoint
from corral.registry.attempt import SettingsSnapshot
from corral.registry.budget import ask_for_gpus
from corral.registry.schema import now
from corral.spec.placement import CPU, Card
from corral.spec.plan import Fit, Plan
from corral.spec.submission import Submission
from corral.spec.weight_sets import Manifest
from corral.weights.stored import StoredSet

TINY = "acme/tiny"
ROOMY = [Card(CPU, "none", CPU, 0, 2**60)]


class OnPaper:
    """Submissions, servers and battles as rows. `Rig` supplies the registry and the settings."""

    def submit(self, model=TINY, key=None, **changes):
        """The id of a pending submission, which no run has taken."""
        snapshot = SettingsSnapshot.of(self.settings_with(**changes), from_blocks=False)
        attempt = self.lifecycle.submit(
            submission_of(model), snapshot, "tester", idempotency_key=key
        )
        return attempt.owner.submission_id

    def owner(self, submission_id):
        return self.registry.attempt(submission_id).owner

    def mark_deployed(self, submission_id, url=None):
        """If it has joined a server, that is then ready. One that a test serves at a `url` counts
        as another machine's, so that nothing here looks for its process."""
        attempt = self.registry.attempt(submission_id)
        if attempt.server_id:
            self.ask_for_gpus(submission_id, 1, gpu_budget=0)
            address = Endpoint(url=url or "http://127.0.0.1:0", model="tiny")
            self.registry.servers.mark_ready(attempt.server_id, address)
            if url:
                self.registry.servers.save_machine(attempt.server_id, "elsewhere")
        self.lifecycle.mark_deployed(attempt.owner)
        return submission_id

    def ask_for_gpus(self, submission_id, gpus, queue=True, **changes):
        """For its server. If it has none yet, it gets one of its own."""
        server_id = self.registry.attempt(submission_id).server_id
        server_id = server_id or self.join_on_paper(submission_id, submission_id).server_id
        cluster = self.settings_with(**changes)
        return ask_for_gpus(self.registry.database, server_id, gpus, cluster, ROOMY, queue=queue)

    def evaluate_on_paper(self, submission_id, outcome, score=None):
        """One try, which has `scored` or `failed`, or is `unfinished`."""
        from corral.checks.reports import FamilyFriendlyReport

        owner, evidence = self.owner(submission_id), self.registry.evidence
        report = FamilyFriendlyReport(score=score, standard_error=0, samples=9, judge="test")
        with suppress(PermanentError, SystemExit), evidence.evaluating(owner):
            if outcome == "unfinished":
                raise SystemExit
            evidence.save(owner, report)
            if outcome == "failed":
                raise PermanentError("The judge is down.")

    def qualify_on_paper(self, submission_id, against):
        from corral.qualification.kept import keep_qualification
        from corral.qualification.report import Measure, Qualification

        scores = {"candidate": 0.5, "stable": 0.7, "change": -0.2, "interval": (-0.3, -0.1)}
        tasks = Measure(name="tasks", verdict="fail", margin=0.05, smallest_drop=0.1, **scores)
        verdict = {"verdict": "fail", "reason": "it does worse on tasks", "measures": [tasks]}
        found = Qualification(candidate=submission_id, against=against, at=now(), **verdict)
        keep_qualification(self.registry, found)

    def deploy_on_paper(self, model=TINY, **changes):
        return self.mark_deployed(self.submit(model, **changes))

    def teardown_on_paper(self, submission_id):
        self.lifecycle.confirm_cleanup(
            self.lifecycle.retire(submission_id, "torndown", "tester", "done")
        )

    def join_on_paper(self, submission_id, content="red", gpus=1):
        """Its server, once it has a plan and a reference to weights named after `content`."""
        attempt = self.registry.attempt(submission_id)
        params = attempt.submission.generation_params
        tokens = params.usual_input_tokens(None) + params.usual_output_tokens
        file = {"name": content, "size": 0, "algorithm": "sha256", "hash": content}
        plan = Plan(
            owner=attempt.owner,
            submission=attempt.submission,
            checkpoint={"architecture": "A", "num_parameters": 1, "weights_bytes": 1},
            weights={"repo": TINY, "commit": "0" * 40, "files": [file]},
            fit={name: 1 for name, field in Fit.model_fields.items() if field.is_required()}
            | {"gpus": gpus, "max_model_len": tokens},
        )
        stored = StoredSet.of(plan, attempt.initial_settings.settings)
        self.registry.save_plan(plan, stored.uri)
        self.registry.references.take(stored.digest, submission_id)
        return self.registry.servers.join(attempt, plan)

    def stage_on_paper(self, submission_id, content="red"):
        """With a stored set of no files, too."""
        stored = StoredSet.of(
            self.join_on_paper(submission_id, content).plan,
            self.registry.attempt(submission_id).initial_settings.settings,
        )
        stored.publish(Manifest(digest=stored.digest, repo=TINY, commit="0" * 40, files=()))
        return submission_id

    def battle_file(self, rows):
        """Rows of model_a, model_b, winner and perhaps battle_id."""
        path = self._new_file("csv")
        path.write_text("\n".join(["model_a,model_b,winner,battle_id", *map(",".join, rows)]))
        return path

    def import_battles(self, rows):
        from corral.arena.ledger import import_battles

        return import_battles(self.registry, self.battle_file(rows))

    def play(self, a, b, *, won=0, lost=0, tied=0):
        winners = ["model_a"] * won + ["model_b"] * lost + ["tie"] * tied
        self.import_battles([(a, b, winner) for winner in winners])


def submission_of(model):
    fields = {"model_repo": model} if isinstance(model, str) else model
    return Submission.model_validate({"model_repo": TINY, **fields})
