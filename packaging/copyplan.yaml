# Settings of copypland; see copyplan.yaml(5). Every key is optional.
# Check a change with `copyplan check-config /etc/copyplan/copyplan.yaml`, then `systemctl reload copyplan`.
# A setting that is commented out shows its default, unless it is called an example.

# Who may probe and import, besides root.
admin_group: copyplan-admin

# Whether they may also do so from a container, where root can take any user and group.
#admins_in_containers: false

# Outside /var/lib/copyplan, the service also needs ReadWritePaths=. The socket is set in copyplan.socket.
#database: /var/lib/copyplan/copyplan.db

# Profiles kept per device.
#history: 16

# An example of labels for Kubernetes' node-feature-discovery. The user copyplan must be able to write there.
#feature_file: /etc/kubernetes/node-feature-discovery/features.d/copyplan

#probe:
#  when: needed          # needed, always (at every start too) or never (only on `copyplan probe`)
#  effort: normal        # quick, normal or thorough: about 10 s, 60 s or 300 s per device
#  host_memory: 6GiB     # the most that a probe allocates
#  device_memory: 2GiB
#  max_age: none         # such as 30d: an older profile is stale, and is measured again
#  spot_check: true      # a short measurement of each unchanged device at startup
#  drift: 25%            # the change in it that calls for a probe
#  borrow: true          # a GPU may start from the profile of a like one
#  busy_interval: 60s    # between looks at a GPU that another process is using
#  retries: 3            # after a failed or disturbed probe
#  retry_interval: 30s   # doubles each time
#  rescan_interval: 60s  # between looks for changed devices and drivers

#limits:
#  connections_per_user: 1024
#  idle_timeout: 60s

# An example of rules for devices. A later one overrides an earlier one, and clients follow them too.
#devices:
#  - match: all          # or cuda, opencl, cuda:0, a UUID or a PCI address
#    max_threads: 8
#    pin_budget: 2GiB
#    forbid: [managed/on_demand, managed/prefetch]
#  - match: opencl
#    enabled: false

# An example of what this node must have, for `copyplan doctor`. The reference is a sound node's export.
#doctor:
#  expect_gpus: 8
#  min_bandwidth: 50GB/s
#  reference: /etc/copyplan/reference.json

# An example of /metrics for Prometheus. Without this section, no network port is opened.
#metrics:
#  port: 19400
#  address: 127.0.0.1
