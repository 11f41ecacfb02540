apiVersion: apps/v1
kind: Deployment
metadata:
  name: fumehood
spec:
  template:
    spec:
      securityContext:
        # Or each new pod would open every stored session to the group, and take longer to start.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: fumehood
          volumeMounts:
            - {name: snapshots, mountPath: /var/lib/fumehood-shared}
      volumes:
        - name: snapshots
          persistentVolumeClaim: {claimName: fumehood-snapshots}
