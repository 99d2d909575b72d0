# BuildGrid's settings. `cluster.rs` fills in the words in capitals.
server:
  - !channel
    address: "ADDRESS"
    insecure-mode: true
authorization:
  method: none
thread-pool-size: 100
connections:
  - !sql-connection &database
    connection-string: "DATABASE"
storages:
  - !disk-storage &blobs
    path: blobs
caches:
  - !lru-action-cache &results
    storage: *blobs
    max-cached-refs: 4096
    cache-failed-actions: false
schedulers:
  - !sql-scheduler &scheduler
    sql: *database
    storage: *blobs
    action-cache: *results
    assigners:
      # By default a job waits about a second for an idle worker.
      - !priority-age-assigner
        interval: 0.02
        jitter-factor: 0
        failure-backoff: 0.05
instances:
  - name: INSTANCE
    services:
      - !action-cache
        cache: *results
      - !execution
        scheduler: *scheduler
      - !cas
        storage: *blobs
      - !bytestream
        storage: *blobs
