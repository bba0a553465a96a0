# Alerts on copyplan's metrics. docs/monitoring.md lists the metrics.
groups:
  - name: copyplan
    rules:
      # A lost PCIe generation halves the rate, while sound repeats differ by about 5%. Only discrete GPUs count:
      # the rate of the others follows the host's load.
      - alert: CopyplanSlowerThanItsPast
        expr: |
          copyplan_bandwidth_bytes_per_second / copyplan_best_bandwidth_bytes_per_second < 0.7
          and on (job, instance, id) copyplan_device_info{kind="gpu"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} is at {{ $value | humanizePercentage }} of its own best {{ $labels.direction }} rate"
          action: Run copyplan doctor on the host.

      - record: copyplan:model_bandwidth:bytes_per_second
        expr: |
          copyplan_bandwidth_bytes_per_second
          * on (job, instance, id) group_left (model, api, link) copyplan_device_info{kind="gpu"}

      # The upper quartile is the yardstick, so that it holds with two GPUs, and with many that are slow.
      - alert: CopyplanSlowerThanItsModel
        expr: |
          copyplan:model_bandwidth:bytes_per_second
          / on (model, api, link, direction, strategy) group_left ()
          quantile by (model, api, link, direction, strategy) (0.75, copyplan:model_bandwidth:bytes_per_second)
          < 0.7
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} is at {{ $value | humanizePercentage }} of the {{ $labels.direction }} rate of other {{ $labels.model }}"
          action: Run copyplan doctor on the host.

      # Bandwidth has its own alerts above.
      - alert: CopyplanCheckFails
        expr: copyplan_check_grade{check!~"bandwidth_.*"} == 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} failed the {{ $labels.check }} check in its last probe"
          action: Run copyplan doctor on the host to confirm it.

      - alert: CopyplanProbeFails
        expr: copyplan_device_probe_failures > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} cannot be probed"
          action: Run copyplan status on the host.

      # A day, because a busy GPU is not probed until its job ends.
      - alert: CopyplanNoCurrentProfile
        expr: copyplan_profile_stale == 1 or copyplan_profile_present == 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} has had no current profile for a day"
          action: Run copyplan probe on the host while the device is idle.

      - alert: CopyplanDeviceLost
        expr: copyplan_devices < max_over_time(copyplan_devices[1d])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has fewer devices than in the last day"
          action: Check the kernel's log on the host.

      - alert: CopyplanCannotStore
        expr: copyplan_storage_ok == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds its profiles in memory alone"
          action: Run copyplan status on the host, and check its disk.
