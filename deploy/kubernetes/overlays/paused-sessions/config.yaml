# Runs and sessions share their pod's 3 GiB. Keep their number, times limits.memory, below that:
# when a container runs out, the kubelet has all of it killed.
limits:
  memory: 320MiB
  disk: 256MiB
  packages: 512MiB
  cpus: 1
server:
  max_concurrent: 4
sessions:
  max: 4
  on_shutdown: pause
snapshots:
  dir: /var/lib/fumehood-shared/snapshots
replicas:
  key_file: /etc/fumehood-replicas/key
drain:
  delay: 5s # nodes go on sending new connections for a moment after a pod is told to stop
  timeout: 100s # less than terminationGracePeriodSeconds
audit:
  sink: stdout
tenants:
  default:
    token_sha256: [] # from `fumehood token`; the server does not start without one
