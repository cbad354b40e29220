apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: acsrisk
spec:
  maxUnavailable: 1
  # Otherwise pods made unready by an empty store would block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: acsrisk
