# Every deployment. `corral up` and `corral worker` register them, as does `prefect deploy --all`.
# The pool `corral` may be of any type whose runs have Corral installed: no code is pulled.
# Each kind of work has its own queue, so that deploys and evaluations cannot starve cleanup.
name: corral
pull: []

definitions:
  deploys: &deploys {name: corral, work_queue_name: deploys}
  evaluations: &evaluations {name: corral, work_queue_name: evaluations}
  cleanup: &cleanup {name: corral, work_queue_name: cleanup}
  routine: &routine {name: corral, work_queue_name: routine}
  one_at_a_time: &one_at_a_time {limit: 1, collision_strategy: CANCEL_NEW}

deployments:
  - {name: deploy, entrypoint: flows.deploy.deploy, work_pool: *deploys}
  - {name: submitted, entrypoint: flows.deploy_submitted.deploy_submitted, work_pool: *deploys}
  - {name: resubmit, entrypoint: flows.resubmit.resubmit, work_pool: *deploys}
  - {name: redeploy, entrypoint: flows.redeploy.redeploy, work_pool: *deploys}
  - {name: evaluate, entrypoint: flows.family_friendly.family_friendly, work_pool: *evaluations}
  - {name: qualify, entrypoint: flows.qualify.qualify, work_pool: *evaluations}
  - {name: train-reward, entrypoint: flows.train_reward.train_reward, work_pool: *evaluations}
  - {name: deactivate, entrypoint: flows.deactivate.deactivate, work_pool: *cleanup}
  - {name: teardown, entrypoint: flows.teardown.teardown, work_pool: *cleanup}
  - {name: cleanup, entrypoint: flows.cleanup.cleanup, work_pool: *cleanup}
  - {name: scale, entrypoint: flows.scale.scale, work_pool: *routine}
  - {name: sleep, entrypoint: flows.sleep.sleep, work_pool: *routine}
  - {name: wake, entrypoint: flows.wake.wake, work_pool: *routine}
  - {name: restart, entrypoint: flows.restart.restart, work_pool: *routine}
  - {name: promote, entrypoint: flows.promote.promote, work_pool: *routine}
  - {name: canary, entrypoint: flows.canary.canary, work_pool: *routine}
  - {name: rollback, entrypoint: flows.rollback.rollback, work_pool: *cleanup}
  - {name: routes, entrypoint: flows.routes.routes, work_pool: *routine}

  - name: reconcile
    entrypoint: flows.reconcile.reconcile
    work_pool: *routine
    concurrency_limit: *one_at_a_time
    schedules: [{slug: default, interval: 300}]
  - name: watch
    entrypoint: flows.watch.watch
    work_pool: *routine
    concurrency_limit: *one_at_a_time
    schedules: [{slug: default, interval: 300}]
  - name: leaderboard
    entrypoint: flows.leaderboard.leaderboard
    work_pool: *routine
    concurrency_limit: *one_at_a_time
    schedules: [{slug: default, interval: 600}]
  - name: auto-deactivate
    entrypoint: flows.auto_deactivate.auto_deactivate
    work_pool: *routine
    concurrency_limit: *one_at_a_time
    schedules: [{slug: default, interval: 900}]
  - name: fleet-report
    entrypoint: flows.fleet_report.fleet_report
    work_pool: *routine
    concurrency_limit: *one_at_a_time
    schedules: [{slug: default, cron: "0 6 * * *"}]
