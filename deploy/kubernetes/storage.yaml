# Pods on several nodes share these. Add a storageClassName if the cluster's default cannot do that.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: credence-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 200Gi}
---
# It also holds the run file of a fit.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: credence-adapters
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
