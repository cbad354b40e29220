apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: acsrisk
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: acsrisk
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          # A full pod sheds requests, so leave room for the time a new one takes to start.
          averageUtilization: 60
