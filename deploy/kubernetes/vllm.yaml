# Scale with `kubectl scale deployment vllm --replicas N`. The gateways find new pods within seconds.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  replicas: 2
  # A surge pod would wait for ever where no GPU is spare.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
    spec:
      # Kubernetes would set VLLM_PORT for the service of this name, and vLLM reads that variable.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 150
      initContainers:
        - name: config
          image: credence:0.1.0
          args: [vllm-config, --out=/config/vllm.yaml]
          envFrom:
            - configMapRef: {name: credence}
          volumeMounts:
            - {name: config, mountPath: /config}
      containers:
        - name: vllm
          image: credence-vllm:0.1.0  # built from tap/Dockerfile, and pushed to your registry
          command: [vllm, serve]
          args:
            - $(CREDENCE_MODEL)
            - --config
            - /config/vllm.yaml
            - --host=0.0.0.0
            - --port=8000
            - --data-parallel-size=$(CREDENCE_DATA_PARALLEL_SIZE)
            - --enable-prompt-tokens-details
            - --disable-uvicorn-access-log
          envFrom:
            - configMapRef: {name: credence}
          env:
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - name: VLLM_API_KEY
              valueFrom:
                secretKeyRef: {name: credence, key: engine-api-key}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: credence, key: hf-token, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            limits: {nvidia.com/gpu: 1}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            failureThreshold: 720
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # The pod leaves the service at once, and finishes its answers meanwhile.
            preStop:
              exec: {command: [sleep, "120"]}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: models, mountPath: /root/.cache}
      volumes:
        - name: config
          emptyDir: {}
        - name: models
          persistentVolumeClaim: {claimName: credence-models}
        - name: shm
          emptyDir: {medium: Memory}
---
# Headless, so that its name gives each pod's address. Behind one address, a read would miss its cache.
apiVersion: v1
kind: Service
metadata:
  name: vllm
spec:
  clusterIP: None
  selector: {app: vllm}
  ports:
    - {name: http, port: 8000}
---
# vLLM's key does not cover all of its routes.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vllm
spec:
  podSelector:
    matchLabels: {app: vllm}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: credence}
        - podSelector:
            matchLabels: {app: credence-fit}
