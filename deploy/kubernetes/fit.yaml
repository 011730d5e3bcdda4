# Puts the model's adapter on the volume if it has none. The gateways serve meanwhile.
apiVersion: batch/v1
kind: Job
metadata:
  name: credence-fit
spec:
  backoffLimit: 30  # it fails until vLLM has loaded the model, and it resumes
  ttlSecondsAfterFinished: 3600  # so that a later `kubectl apply` runs it again
  template:
    metadata:
      labels: {app: credence-fit}
    spec:
      restartPolicy: OnFailure
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 57439}
      containers:
        - name: fit
          image: credence:0.1.0
          args:
            - fit
            - --if-missing
            - --engine-url=dns+http://vllm:8000/v1
            - --concurrency=128
            - --out=/adapters/$(CREDENCE_MODEL)
            - --run-file=/adapters/runs/$(CREDENCE_MODEL).sqlite
          envFrom:
            - configMapRef: {name: credence}
          env:
            - name: CREDENCE_ENGINE_API_KEY
              valueFrom:
                secretKeyRef: {name: credence, key: engine-api-key}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: credence, key: hf-token, optional: true}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: adapters, mountPath: /adapters}
      volumes:
        - name: adapters
          persistentVolumeClaim: {claimName: credence-adapters}
