# A Ray cluster on AWS: a CPU head, and CPU and spot GPU workers that come and go with the work.
# It needs the roles and the registry of cluster/aws/account.yaml. Replace 123456789012 with your account and
# us-west-2 with your bucket's region, throughout. docs/cluster.md has every step.
cluster_name: langview
max_workers: 20
upscaling_speed: 4.0
idle_timeout_minutes: 5

# `ray up` copies your ~/.ray/auth_token to the nodes.
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: 123456789012.dkr.ecr.us-west-2.amazonaws.com/langview:0.1.0  # built from cluster/Dockerfile
  container_name: langview
  run_options:
    - --ulimit nofile=65536:65536
    - --env AWS_EC2_METADATA_DISABLED=false  # reach the bucket with the machine's role
    - --env AWS_DEFAULT_REGION=us-west-2
    - --env RAY_USAGE_STATS_ENABLED=0
    - --env RAY_USAGE_STATS_REPORT_URL=disabled://
    - --env-file /home/ubuntu/langview.env

# On each machine, before its container starts. Ray logs this file's commands, so no key may stand in it:
# HF_TOKEN and any other come from the parameter /langview/keys, which need not exist.
initialization_commands:
  - >-
    aws ecr get-login-password --region us-west-2 |
    docker login --username AWS --password-stdin 123456789012.dkr.ecr.us-west-2.amazonaws.com
  - >-
    umask 077 && aws ssm get-parameters --region us-west-2 --names /langview/keys --with-decryption
    --query "Parameters[].Value" --output text > /home/ubuntu/langview.env

head_node_type: head
available_node_types:
  head:
    # It runs the driver and no work. That is also how LangView knows a cluster that starts its workers on demand.
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.2xlarge
      IamInstanceProfile: {Name: langview-head}
      # AWS's newest Ubuntu with Docker and NVIDIA's driver, in any region. CUDA 13 needs driver 580 or later.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      # The machine image, the container and all the captioners' weights. At gp3's default speed they are slow to come.
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3, Throughput: 500}

  cpu:  # decodes video
    min_workers: 1
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c7i.4xlarge
      IamInstanceProfile: &role {Name: langview-worker}
      ImageId: *image
      BlockDeviceMappings: *disk

  gpu:  # one L40S (48 GB) holds one captioner
    min_workers: 0
    max_workers: 12
    resources: {}
    node_config:
      InstanceType: g6e.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: *role
      ImageId: *image
      BlockDeviceMappings: *disk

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
