# Every key of version 1.
socket: /tmp/a.sock
database: "/tmp/mesurées 𝄞.db"
admin_group: gpu-admins
history: 010
probe:
  when: always
  effort: Thorough
  time_budget: 2 min
  deadline: 1h
  host_memory: 1GiB
  device_memory: 500MB
  max_age: 30d
  spot_check: no
  drift: 10%
  busy_interval: 5s
  retries: 0
  retry_interval: 250ms
  rescan_interval: 10min
devices:
  - match: all
    max_threads: 4
    forbid: &slow [managed/on_demand]
  - match: cuda:1
    enabled: false
    effort: quick
    forbid: *slow
    pin_budget: 0
limits: {connections_per_user: 10, idle_timeout: 3s}
metrics:
  address: "::1"
  port: 9400
