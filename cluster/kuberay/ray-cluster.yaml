# For KubeRay 1.6 or later. Change the image, then run `kubectl apply -f cluster/kuberay/`.
# Keys come from an optional Secret named `langview-keys`: docs/cluster.md lists its variables.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: langview
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}

  headGroupSpec:
    serviceType: ClusterIP  # reach the dashboard with `kubectl port-forward`
    rayStartParams: {num-cpus: "0"}  # runs the driver and no work
    template:
      spec:
        containers:
          - name: ray
            image: &image registry.example.com/langview:0.1.0  # CHANGE: built from cluster/Dockerfile
            env: &environment
              - {name: AWS_EC2_METADATA_DISABLED, value: "false"}  # with no keys, use the machine's role
            envFrom: &keys
              - secretRef: {name: langview-keys, optional: true}
            resources:
              requests: &head {cpu: "4", memory: 16Gi}
              limits: *head

  workerGroupSpecs:
    - groupName: cpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: *image
              env: *environment
              envFrom: *keys
              resources:
                requests: &cpu {cpu: "14", memory: 28Gi}
                limits: *cpu

    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 12
      rayStartParams: {}
      template:
        spec:
          # For spot machines, add your provider's nodeSelector and toleration.
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: *image
              env: *environment
              envFrom: *keys
              resources:
                requests: &gpu {cpu: "7", memory: 48Gi, nvidia.com/gpu: "1"}
                limits: *gpu
