# An init container with the job's own image and GPU request, so it sees what the job will.
#
# A failed init container does not move its pod, hence restartPolicy Never: the Job makes a new
# one. The node leaves the pool through kubernetes-cronjob.yaml, or through a remedy controller
# that acts on the condition of node-problem-detector.json.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      initContainers:
        - name: preflight
          image: your-training-image
          command: [preflight, --expect=1, --timeout=3m]
          args: [--report, table=/dev/termination-log]
          resources:
            limits: {nvidia.com/gpu: "1"}
      containers:
        - name: train
          image: your-training-image
          command: [python, train.py]
          resources:
            limits: {nvidia.com/gpu: "1"}
