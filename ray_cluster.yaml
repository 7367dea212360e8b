# A Ray cluster on AWS: a CPU head, and CPU and spot GPU workers that come and go with the work.
# Fill in the values marked CHANGE, then run `ray up ray_cluster.yaml`. docs/cluster.md has every step.
cluster_name: langview
max_workers: 20
upscaling_speed: 4.0
idle_timeout_minutes: 5

# `ray up` copies your ~/.ray/auth_token to the nodes.
auth_mode: token

provider:
  type: aws
  region: us-west-2  # CHANGE: your bucket's region
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: registry.example.com/langview:0.1.0  # CHANGE: built from cluster/Dockerfile
  container_name: langview
  run_options:
    - --ulimit nofile=65536:65536
    - --env AWS_EC2_METADATA_DISABLED=false  # reach the bucket with the machine's role
    - --env RAY_USAGE_STATS_ENABLED=0
    - --env RAY_USAGE_STATS_REPORT_URL=disabled://

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # runs the driver and no work, so that no model can exhaust its memory
    node_config:
      InstanceType: m7i.2xlarge
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3}

  cpu:  # decodes video
    min_workers: 1
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c7i.4xlarge
      BlockDeviceMappings: *disk
      # Ray makes this profile for the head, with all of EC2 and S3. A worker needs only your bucket.
      IamInstanceProfile: &role {Name: ray-autoscaler-v1}  # CHANGE: better, a profile of your own

  gpu:  # one L40S (48 GB) holds one captioner; a multiple of three keeps those of the gpu preset even
    min_workers: 0
    max_workers: 12
    resources: {}
    node_config:
      InstanceType: g6e.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk
      IamInstanceProfile: *role

# The image holds all that is needed. Left out, these would install Ray's nightly build.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

# The dashboard, which accepts jobs, listens on loopback. `ray dashboard ray_cluster.yaml` tunnels to it.
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
