# BuildGrid 0.9.1 as the engine of a frit farm. It reads three variables:
#
#   BUILDGRID_ADDRESS   where it listens, such as 127.0.0.1:50051
#   BUILDGRID_DATABASE  a PostgreSQL URL; run `bgd migrate apply URL` on it first
#   BUILDGRID_STATE     a folder for orders and replies, a few kilobytes for each step
#
# Whoever can reach it can run scripts on the workers. docs/farm.md shows how to add TLS and tokens.
server:
  - !channel
    address: !expand-vars $BUILDGRID_ADDRESS
    insecure-mode: true
authorization:
  method: none
monitoring:
  enabled: false

# Each waiting worker holds a thread, and so does each step that a client has out.
thread-pool-size: 1000

connections:
  - !sql-connection &database
    connection-string: !expand-vars $BUILDGRID_DATABASE
    pool-size: 10
    pool-pre-ping: true

storages:
  - !disk-storage &storage
    path: !expand-path $BUILDGRID_STATE/cas

schedulers:
  - !sql-scheduler &scheduler
    sql: *database
    storage: *storage
    # Seconds of silence after which a worker's step goes to another. A worker speaks every 2.
    bot-session-keepalive-timeout: 15
    session-expiry-timer-interval: 1.0
    # The default, two hours, would cancel a build of LLVM. Recipes have their own `timeout`.
    max-execution-timeout: 604800
    # A worker that reports or joins gets its next step in the same answer.
    proactive-fetch-to-capacity: true
    pruner-job-max-age:
      days: 7
    # ISA and OSFamily are matched without being named.
    property-set: !dynamic-property-set
      match-property-keys: [label]
    assigners:
      - !priority-age-assigner
        count: 1
        interval: 0.05
        jitter-factor: 0.01
        failure-backoff: 1.0

instances:
  - name: ""
    services:
      - !execution
        scheduler: *scheduler
      - !cas
        storage: *storage
      - !bytestream
        storage: *storage
