# Add a storageClassName unless the cluster's default class can be shared between nodes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fumehood-snapshots
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
