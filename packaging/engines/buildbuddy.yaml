# What frit needs of BuildBuddy's self-hosted executors. Each document goes into one executor's
# file, beside its `app_target` and `api_key`.
#
# An executor is in one pool, whose name is a step's labels, sorted and joined by `+`. A machine
# that is to take steps with other labels too runs one more executor.
executor:
  host_id: builder
  enable_bare_runner: true
  max_task_timeout: 24h
---
executor:
  host_id: amd
  # requires = ["gpu-amd"], devices = ["amd"]
  pool: device-amd+gpu-amd
  enable_bare_runner: true
  max_task_timeout: 24h
