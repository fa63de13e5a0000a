# Each night, the standard level on one node that has all eight GPUs free. Give each node a copy
# with a nodeSelector to reach them all. The image needs preflight and kubectl.
#
# A node with a faulty device leaves the pool by being cordoned.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: preflight
spec:
  schedule: "30 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 900
      template:
        spec:
          serviceAccountName: preflight
          restartPolicy: Never
          containers:
            - name: preflight
              image: your-preflight-image
              env:
                - name: NODE
                  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
              command: [sh, -c]
              args:
                - |
                  preflight --level standard --expect 8 --timeout 10m
                  code=$?
                  [ "$code" -ne 5 ] || kubectl cordon "$NODE"
                  exit "$code"
              resources:
                limits: {nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: preflight
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: preflight
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: preflight
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: preflight}
subjects:
  - {kind: ServiceAccount, name: preflight, namespace: default}
