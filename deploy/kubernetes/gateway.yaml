# docs/deploying.md has the image, the secret and the storage that this needs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: credence
data:
  CREDENCE_MODEL: ibm-granite/granite-4.0-350m
  CREDENCE_DATA_PARALLEL_SIZE: "1"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: credence
spec:
  selector:
    matchLabels: {app: credence}
  template:
    metadata:
      labels: {app: credence}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # Kubernetes would set CREDENCE_PORT to the service's URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 130
      securityContext: {runAsNonRoot: true, fsGroup: 57439}
      containers:
        - name: gateway
          image: credence:0.1.0
          args:
            - serve
            - --engine-url=dns+http://vllm:8000/v1
            - --wait-for-engine
            - --adapter=/adapters/$(CREDENCE_MODEL)
            - --wait-for-adapter
            - --drain-seconds=110
          envFrom:
            - configMapRef: {name: credence}
          env:
            - name: CREDENCE_API_KEY
              valueFrom:
                secretKeyRef: {name: credence, key: api-key}
            - name: CREDENCE_ENGINE_API_KEY
              valueFrom:
                secretKeyRef: {name: credence, key: engine-api-key}
          ports:
            - {name: http, containerPort: 8000}
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # The service needs a moment to stop sending new connections.
            preStop:
              exec: {command: [sleep, "10"]}
          volumeMounts:
            - {name: adapters, mountPath: /adapters, readOnly: true}
      volumes:
        - name: adapters
          persistentVolumeClaim: {claimName: credence-adapters}
---
apiVersion: v1
kind: Service
metadata:
  name: credence
spec:
  selector: {app: credence}
  ports:
    - {name: http, port: 8000}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: credence
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: credence}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: credence
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: credence}
