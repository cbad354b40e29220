apiVersion: v1
kind: Service
metadata:
  name: acsrisk
  labels:
    app.kubernetes.io/name: acsrisk
spec:
  selector:
    app.kubernetes.io/name: acsrisk
  ports:
    - name: http
      port: 8000
      targetPort: http
