# Lets sessions outlive their pod: a replica that stops pauses them to a volume that all replicas
# share, and whichever gets a session's next request resumes it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fumehood
resources:
  - ../../base
  - volume.yaml
configMapGenerator:
  - name: fumehood-config
    behavior: replace
    files: [config.yaml]
patches:
  - path: deployment.yaml
