apiVersion: apps/v1
kind: Deployment
metadata:
  name: acsrisk
spec:
  # An extra pod would wait for ever where no GPU is spare.
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    spec:
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: acsrisk
          env:
            # Fail to start, rather than hold a GPU and run on the CPU.
            - name: ACSRISK_DEVICE
              value: cuda
          # Each worker loads the CUDA libraries and holds a context.
          resources:
            requests:
              memory: 4Gi
            limits:
              memory: 6Gi
              nvidia.com/gpu: "1"
