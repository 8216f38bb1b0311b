# What would Graviton, or more patience, do to a day?
apiVersion: dovetail.dev/v1alpha1
kind: Scenario
metadata: { name: graviton }
spec:
  duration: 1d
  files: [shop]
  load:
    - daily: { "04:00": 35%, "09:00": 80%, "14:00": 100%, "20:00": 75% }
      step: 1h
  timeline:
    - { at: 2h, job: { workload: shop/report, runs: 45m } }
  variants:
    - name: graviton
      patches:
        - kind: NodePool
          name: default
          spec:
            template:
              spec:
                requirements: # A patch replaces a list whole.
                  - { key: kubernetes.io/arch, operator: In, values: [arm64] }
                  - { key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand] }
                  - { key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r] }
                  - { key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["5"] }
    - name: patient
      patches: [{ kind: NodePool, name: default, spec: { disruption: { consolidateAfter: 1h } } }]
    - name: eager
      settings: { saving-per-eviction: 25%, feature-gates: SpotToSpotConsolidation=true }
