# promtool test rules test/service/health/rules_test.yml
rule_files: [../../../packaging/prometheus/copyplan.rules.yml]
evaluation_interval: 5m

tests:
  - name: a GPU that falls to half its rate alerts; noise and a loaded CPU do not
    interval: 5m
    input_series:
      - {series: 'copyplan_device_info{instance="a",device="cuda:0",id="0",kind="gpu",model="A"}', values: 1x20}
      - {series: 'copyplan_device_info{instance="a",device="cuda:1",id="1",kind="gpu",model="B"}', values: 1x20}
      - {series: 'copyplan_device_info{instance="a",device="opencl:0",id="2",kind="cpu",model="C"}', values: 1x20}
      - {series: 'copyplan_bandwidth_bytes_per_second{instance="a",device="cuda:0",id="0",direction="h2d"}', values: 50x5 25x14}
      - {series: 'copyplan_bandwidth_bytes_per_second{instance="a",device="cuda:1",id="1",direction="h2d"}', values: 46x20}
      - {series: 'copyplan_bandwidth_bytes_per_second{instance="a",device="opencl:0",id="2",direction="h2d"}', values: 10x20}
      - {series: 'copyplan_best_bandwidth_bytes_per_second{instance="a",device="cuda:0",id="0",direction="h2d"}', values: 50x20}
      - {series: 'copyplan_best_bandwidth_bytes_per_second{instance="a",device="cuda:1",id="1",direction="h2d"}', values: 50x20}
      - {series: 'copyplan_best_bandwidth_bytes_per_second{instance="a",device="opencl:0",id="2",direction="h2d"}', values: 50x20}
    alert_rule_test:
      - {eval_time: 35m, alertname: CopyplanSlowerThanItsPast}
      - eval_time: 1h
        alertname: CopyplanSlowerThanItsPast
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: "cuda:0", id: "0", direction: h2d}
            exp_annotations:
              summary: cuda:0 on a is at 50% of its own best h2d rate
              action: Run copyplan doctor on the host.

  - name: a GPU slower than its model alerts; another model, or one on an older link, does not
    interval: 5m
    input_series:
      - {series: 'copyplan_device_info{instance="a",id="0",kind="gpu",model="A",api="cuda",link="5"}', values: 1x9}
      - {series: 'copyplan_device_info{instance="b",id="1",kind="gpu",model="A",api="cuda",link="5"}', values: 1x9}
      - {series: 'copyplan_device_info{instance="c",id="2",kind="gpu",model="A",api="cuda",link="5"}', values: 1x9}
      - {series: 'copyplan_device_info{instance="d",id="3",kind="gpu",model="B",api="cuda",link="5"}', values: 1x9}
      - {series: 'copyplan_device_info{instance="e",id="4",kind="gpu",model="A",api="cuda",link="4"}', values: 1x9}
      - {series: 'copyplan_bandwidth_bytes_per_second{instance="a",device="cuda:0",id="0",direction="d2h"}', values: 50x9}
      - {series: 'copyplan_bandwidth_bytes_per_second{instance="b",device="cuda:0",id="1",direction="d2h"}', values: 50x9}
      - {series: 'copyplan_bandwidth_bytes_per_second{instance="c",device="cuda:0",id="2",direction="d2h"}', values: 25x9}
      - {series: 'copyplan_bandwidth_bytes_per_second{instance="d",device="cuda:0",id="3",direction="d2h"}', values: 12x9}
      - {series: 'copyplan_bandwidth_bytes_per_second{instance="e",device="cuda:0",id="4",direction="d2h"}', values: 25x9}
    alert_rule_test:
      - eval_time: 30m
        alertname: CopyplanSlowerThanItsModel
        exp_alerts:
          - exp_labels: {severity: warning, instance: c, device: "cuda:0", id: "2", direction: d2h, model: A, api: cuda, link: "5"}
            exp_annotations:
              summary: cuda:0 on c is at 50% of the d2h rate of other A
              action: Run copyplan doctor on the host.

  - name: faults of the service alert on host a, and not on the sound host b
    interval: 5m
    input_series:
      - {series: 'copyplan_check_grade{instance="a",device="cuda:0",check="link"}', values: 3x20}
      - {series: 'copyplan_check_grade{instance="a",device="cuda:0",check="bandwidth_history"}', values: 3x20}
      - {series: 'copyplan_check_grade{instance="b",device="cuda:0",check="link"}', values: 2x20}
      - {series: 'copyplan_device_probe_failures{instance="a",device="cuda:0"}', values: 2x20}
      - {series: 'copyplan_device_probe_failures{instance="b",device="cuda:0"}', values: 1x2 0x17}
      - {series: 'copyplan_devices{instance="a"}', values: 8x3 7x16}
      - {series: 'copyplan_devices{instance="b"}', values: 0x3 8x16}
      - {series: 'copyplan_storage_ok{instance="a"}', values: 0x20}
      - {series: 'copyplan_storage_ok{instance="b"}', values: 1x20}
    alert_rule_test:
      - eval_time: 1h
        alertname: CopyplanCheckFails
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: "cuda:0", check: link}
            exp_annotations:
              summary: cuda:0 on a failed the link check in its last probe
              action: Run copyplan doctor on the host to confirm it.
      - eval_time: 1h
        alertname: CopyplanProbeFails
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: "cuda:0"}
            exp_annotations: {summary: "cuda:0 on a cannot be probed", action: Run copyplan status on the host.}
      - eval_time: 1h
        alertname: CopyplanDeviceLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a has fewer devices than in the last day, action: Check the kernel's log on the host.}
      - eval_time: 1h
        alertname: CopyplanCannotStore
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a holds its profiles in memory alone
              action: Run copyplan status on the host, and check its disk.

  - name: a stale profile alerts only after a day
    interval: 5m
    input_series:
      - {series: 'copyplan_profile_stale{instance="a",device="cuda:0"}', values: 1x300}
      - {series: 'copyplan_profile_stale{instance="b",device="cuda:0"}', values: 1x100 0x199}
      - {series: 'copyplan_profile_present{instance="b",device="cuda:0"}', values: 1x300}
    alert_rule_test:
      - {eval_time: 5h, alertname: CopyplanNoCurrentProfile}
      - eval_time: 25h
        alertname: CopyplanNoCurrentProfile
        exp_alerts:
          - exp_labels: {severity: info, instance: a, device: "cuda:0"}
            exp_annotations:
              summary: cuda:0 on a has had no current profile for a day
              action: Run copyplan probe on the host while the device is idle.
