# For KubeRay 1.6 or later. Change the image, then run `kubectl apply -f cluster/kuberay/`.
# Keys come from an optional Secret named `langview-keys`: HF_TOKEN, and the variables that docs/cluster.md lists.
# The GPU nodes need NVIDIA's driver 580 or later, for the image's CUDA 13.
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
    # It runs the driver and no work. A CUDA image on a GPU node may see cards that its pod did not ask for.
    rayStartParams: {num-cpus: "0", num-gpus: "0"}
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
              requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 40Gi}
              limits: {cpu: "4", memory: 16Gi}

  workerGroupSpecs:
    - groupName: cpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 8
      rayStartParams: {num-gpus: "0"}
      template:
        spec:
          containers:
            - name: ray
              image: *image
              env: *environment
              envFrom: *keys
              resources:
                requests: {cpu: "14", memory: 28Gi, ephemeral-storage: 20Gi}
                limits: {cpu: "14", memory: 28Gi}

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
                # Captioners take turns, so a pod may come to hold the weights of all, with a judge and a merged copy.
                # A pod that uses more disk than it asked for is the first to be evicted.
                requests: {cpu: "7", memory: 48Gi, nvidia.com/gpu: "1", ephemeral-storage: 120Gi}
                limits: {cpu: "7", memory: 48Gi, nvidia.com/gpu: "1"}
