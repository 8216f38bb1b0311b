# With the Prometheus Operator, this is the spec of a PrometheusRule.
groups:
  - name: dovetail
    rules:
      - alert: DovetailIsNotActing
        # A standby serves no fleet's cost. A leader and a dry run do.
        expr: absent(dovetail_fleet_cost_dollars_per_hour)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica acts on any NodePool, so no node is launched. Check the pods, their logs and the Lease.
      - alert: DovetailHasARival
        expr: max(dovetail_rival_lease) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Dovetail stands by, since a controller in another namespace renews its Lease. The log names it.
      - alert: DovetailIsOutOfSync
        expr: karpenter_cluster_state_unsynced_time_seconds > 120
        labels: {severity: critical}
        annotations:
          summary: A watch of the API server has been down for over 2 minutes, and decisions wait for it.
      - alert: DovetailLeavesPodsPending
        expr: max(karpenter_scheduler_queue_depth) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some pods have had no node planned for 15 minutes. Run `dovetail explain pod` on one.
      - alert: DovetailRolloutIsHalted
        expr: max by (nodepool, reason) (dovetail_rollout_halted) == 1
        labels: {severity: warning}
        annotations:
          summary: The rollout has halted. Run `dovetail explain nodepool {{ $labels.nodepool }}`.
      - alert: DovetailPoolIsNotReady
        expr: max by (name) (operator_nodepool_status_condition_count{type="Ready", status!="True"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: NodePool {{ $labels.name }} launches nothing. Its conditions say why.
      - alert: DovetailPoolIsNearItsLimit
        expr: max by (nodepool, resource_type) (karpenter_nodepools_usage / (karpenter_nodepools_limit > 0)) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: NodePool {{ $labels.nodepool }} uses over 90% of its limit on {{ $labels.resource_type }}.
      - alert: DovetailNodeIsStuckDraining
        # A claim may wait for a Job for days. It then needs a few minutes more to end.
        expr: >-
          max by (name) (operator_nodeclaim_termination_current_time_seconds) > 3600
          unless on (name) operator_nodeclaim_status_condition_count{type="Drained", reason="AwaitingCompletion"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: NodeClaim {{ $labels.name }} was deleted over an hour ago. Its Node's FailedDraining event says why it stays.
      - alert: DovetailExpiryIsBlocked
        # Nodes that expire together are replaced in turn, which takes a while, but their number falls.
        expr: >-
          max by (nodepool) (dovetail_nodeclaims_expired) > 0
          and max by (nodepool) (resets(dovetail_nodeclaims_expired[30m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No expired node of NodePool {{ $labels.nodepool }} has gone for 30 minutes. The ExpiryBlocked events say why.
      - alert: DovetailPodStaysReparented
        # Raise this if a Deployment's progressDeadlineSeconds is longer.
        expr: max(dovetail_reparented_pod_oldest_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: A pod has been out of its ReplicaSet for over an hour, and misses rollouts. Check the log, or run `dovetail sweep`.
      - alert: DovetailWritesFail
        expr: sum by (action) (increase(dovetail_failed_writes_total[10m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Dovetail keeps failing to {{ $labels.action }}. The log has the error.
      - alert: DovetailCannotReadObjects
        expr: max(dovetail_unreadable_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some objects cannot be read, and keep the nodes that they touch. See the events with the reason Unreadable.
