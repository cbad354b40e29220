apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: acsrisk
spec:
  maxReplicas: 4 # Each takes a whole GPU.
