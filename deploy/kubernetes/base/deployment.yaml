apiVersion: apps/v1
kind: Deployment
metadata:
  name: acsrisk
  labels:
    app.kubernetes.io/name: acsrisk
spec:
  # No replicas: every apply would undo the autoscaler's choice.
  selector:
    matchLabels:
      app.kubernetes.io/name: acsrisk
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: acsrisk
    spec:
      # The Service's links would set ACSRISK_PORT to tcp://..., and no pod would start.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The pause, the drain and 5 s to spare.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: acsrisk
      containers:
        - name: acsrisk
          image: acsrisk:cpu
          ports:
            - name: http
              containerPort: 8000
          env:
            - name: ACSRISK_MODELS
              value: /models
            - name: ACSRISK_API_KEY_FILE
              value: /keys/api_keys
            - name: ACSRISK_DRAIN_SECONDS
              value: "30"
            # Each worker of each pod reads the shared volume this often.
            - name: ACSRISK_POLL_SECONDS
              value: "2"
          # The CPU limit sets the number of workers.
          resources:
            requests:
              cpu: "2"
              memory: 1Gi
            limits:
              cpu: "2"
              memory: 2Gi
          startupProbe:
            httpGet:
              path: /health/live
              port: http
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 50
          livenessProbe:
            httpGet:
              path: /health/live
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /health/ready
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 3
          lifecycle:
            # SIGTERM closes the port, so wait until proxies have dropped this pod.
            preStop:
              exec:
                command: [sleep, "10"]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
            - name: keys
              mountPath: /keys
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: acsrisk-models
            readOnly: true
        - name: keys
          secret:
            secretName: acsrisk-keys
            items:
              - key: api_keys
                path: api_keys
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 256Mi
